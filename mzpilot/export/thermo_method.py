"""Making a `.meth` file: Thermo's XmlMethodChanger applies our XML to the lab's own method."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from mzpilot.errors import UserError
from mzpilot.formats.files import replacing

_PROGRAM = "XmlMethodChanger"
_PATIENCE_S = 300


@dataclass(frozen=True)
class MethodChanger:
    """`program` is looked for on the PATH if not given. `tune_version` is by default the latest installed."""

    program: Path | None = None
    tune_version: str | None = None

    def apply(self, xml: Path, template: Path, output: Path, model: str) -> None:
        """Replace `output` with `template` as `xml` changes it."""
        if not template.is_file():
            raise UserError(f"Cannot open {template}. Check the name and the folder.")
        program = shutil.which(self.program.resolve() if self.program else _PROGRAM)
        if program is None:
            raise UserError(
                f"{self.program or _PROGRAM} was not found, so only {xml} was written. Build it from "
                "Thermo's meth-modifications on a PC that has the method editor, and name it with --changer."
            )
        with replacing(output) as scratch:
            command = [program, "-i", template.resolve(), "-m", xml.resolve(), "-o", scratch.resolve()]
            command += [
                f"--model={model}",
                *([f"--version={self.tune_version}"] if self.tune_version else []),
            ]
            complaint = _run(list(map(str, command)))
            # It exits with 0 even when it fails.
            if complaint or not scratch.is_file() or not scratch.stat().st_size:
                raise UserError(
                    f"{_PROGRAM} could not apply {xml} to {template}: {complaint or 'it wrote nothing'}\n"
                    f"Check that the instrument is a {model} (--model), and that the template has the scan "
                    "to fill (--experiment)."
                )


def _run(command: list[str]) -> str:
    """What the program complains of, if anything."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_PATIENCE_S
        )
    except subprocess.TimeoutExpired:
        return f"it did not finish in {_PATIENCE_S} s"
    except OSError as error:
        return f"it cannot be started ({error.strerror})"
    said = " ".join(f"{done.stderr} {done.stdout}".split())[:1000]
    return (said or f"exit code {done.returncode}") if done.returncode or "== Errors ==" in said else ""
