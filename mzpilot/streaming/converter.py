"""Running the user's converter on a vendor's file. No shell reads its arguments."""

import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from mzpilot.errors import UserError
from mzpilot.formats.run_order import is_mzml

_INPUT, _OUTPUT = "{input}", "{output}"
_USUAL_ARGUMENTS = {
    "msconvert": (_INPUT, "--mzML", "--filter", "peakPicking vendor", "-o", _OUTPUT),
    "thermorawfileparser": (f"-i={_INPUT}", f"-o={_OUTPUT}", "-f=2", "-N"),
}
_PATIENCE_S = 3600
_SHOWN_OUTPUT = 300


class UnreadableRunError(UserError):
    """One run cannot be had as whole mzML. Others may be fine."""


def _words(command: str) -> list[str]:
    if shutil.which(command):  # a path with spaces needs no quotes
        return [command]
    splitter = shlex.shlex(command, posix=True)
    splitter.whitespace_split, splitter.escape, splitter.commenters = True, "", ""  # for Windows paths
    try:
        return list(splitter) or [""]
    except ValueError:
        raise UserError("--converter has a quote that is not closed. Close it.") from None


@dataclass(frozen=True)
class Converter:
    words: tuple[str, ...]

    @classmethod
    def parse(cls, command: str) -> "Converter":
        """msconvert or ThermoRawFileParser alone, or any command with `{input}` and the folder `{output}`."""
        words = _words(command)
        program = shutil.which(words[0])
        if not program:
            raise UserError(f"Cannot find the converter {words[0]!r}. Give its whole path, in quotes.")
        if Path(program).suffix.lower() in (".bat", ".cmd"):
            raise UserError(f"Windows would pass {program} to a shell. Name the program that it starts.")
        if not any(_INPUT in word or _OUTPUT in word for word in words):
            names = (PureWindowsPath(word).stem.lower() for word in words)
            words += next((_USUAL_ARGUMENTS[name] for name in names if name in _USUAL_ARGUMENTS), ())
        if not all(any(mark in word for word in words) for mark in (_INPUT, _OUTPUT)):
            raise UserError(
                f"Write {_INPUT} in --converter where the vendor's file goes, and {_OUTPUT} for the folder "
                "that takes the mzML. msconvert and ThermoRawFileParser need neither."
            )
        return cls((program, *words[1:]))

    def convert(self, source: Path, folder: Path) -> list[Path]:
        """The mzML files that it made in the empty `folder`: one, or one for each sample of a WIFF file."""
        # An absolute path cannot be taken for an option.
        command = [
            word.replace(_OUTPUT, str(folder)).replace(_INPUT, str(source.resolve())) for word in self.words
        ]
        name = Path(command[0]).name
        try:
            ended = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_PATIENCE_S,
            )
        except subprocess.TimeoutExpired:
            raise UnreadableRunError(f"{name} did not finish {source.name} within an hour.") from None
        except OSError as error:
            raise UnreadableRunError(f"{name} cannot be started: {error.strerror}.") from None
        made = sorted(
            filter(is_mzml, folder.iterdir()), key=lambda path: (path.stat().st_mtime_ns, path.name)
        )
        if ended.returncode or not made:
            said = " ".join(ended.stdout.decode(errors="replace").split())[-_SHOWN_OUTPUT:]
            how = f"failed with code {ended.returncode}" if ended.returncode else "wrote no mzML"
            raise UnreadableRunError(f"{name} {how} on {source.name}.{f' It said: {said}' if said else ''}")
        return made
