"""Which settings may be corrected once a folder has runs, and keeping the results from before."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import msgspec

from mzpilot.daemon.store import RunStore
from mzpilot.domain.findings import Alert
from mzpilot.domain.samples import SampleSheet
from mzpilot.domain.settings.quant import QuantSettings
from mzpilot.domain.shell import quoted
from mzpilot.errors import UserError
from mzpilot.formats.files import write_bytes
from mzpilot.workflows.inputs import Inputs

SUPERSEDED = "superseded"
Fingerprint = Mapping[str, object]

# The kit decides which peaks are read. All else in [quant] acts on heights that are kept.
_DEFAULTS = msgspec.json.decode(msgspec.json.encode(QuantSettings()))
del _DEFAULTS["tags"]
_FLAGS = {"contrasts": "--contrast", "normalize": "--no-normalize", "subtract_background": "--as-measured"}
POOLED_FILES = ("proteins.tsv", "proteins.msstats_tmt.tsv", "proteins.modified.tsv")
_RUN_FILES = ("proteins.tsv", "alerts.tsv", "summary.json", "report.html")


def correctable(fingerprint: Fingerprint) -> dict[str, object]:
    """Defaults are left out, so that a release with a new setting changes nothing."""
    return {key: fingerprint[key] for key, usual in _DEFAULTS.items() if fingerprint.get(key, usual) != usual}


def _quantify_command(out: Path, quant: QuantSettings) -> str:
    words = ["mzpilot quantify", quoted(out)]
    for key, value in msgspec.structs.asdict(quant).items():
        flag = _FLAGS.get(key, "--" + key.replace("_", "-"))
        if isinstance(value, bool):
            words += [flag] * (not value)
        elif value != getattr(QuantSettings(), key):
            words += [
                f"{flag} {quoted(str(each))}" for each in (value if isinstance(value, tuple) else [value])
            ]
    return " ".join([*words, "-o", quoted(out / "corrected.tsv")])


def _can_be_judged_again(run: Path) -> bool:
    with RunStore(run) as store:
        outcome = store.outcome()
        return not outcome or outcome.is_targeted or store.has_final_records()


def _keep_results(out: Path, runs: Collection[Path]) -> Path:
    folders = (out / SUPERSEDED / f"{number:04d}" for number in itertools.count(1))
    kept = next(folder for folder in folders if not folder.exists())
    for path in [
        *(out / name for name in POOLED_FILES),
        *(run / name for run in runs for name in _RUN_FILES),
    ]:
        try:
            write_bytes(kept / path.relative_to(out), path.read_bytes())
        except FileNotFoundError:
            continue
        except OSError as error:
            raise UserError(f"Cannot keep a copy of {path}: {error.strerror}. Close it.") from None
    return kept


def _refuse_another_plex(out: Path, changed: Sequence[str], sheet: SampleSheet | None) -> None:
    """A sheet that names no runs may as well be the next plex's as a correction for the earlier ones."""
    fits_any_run = {"lot": True, "samples": bool(sheet and not sheet.runs and len(sheet.plexes) == 1)}
    if flags := [f"--{key}" for key in changed if fits_any_run.get(key)]:
        raise UserError(
            f"{out} holds other runs, analysed without this {' and '.join(flags)}. For another plex, use "
            "another --out, or one sample sheet with 'plex' and 'run' columns for all. If the new sheet is "
            "right for the earlier runs too, give `run` one of their files, or give `serve` --corrected."
        )


def accept_changes(
    out: Path,
    runs: Collection[Path],
    earlier: Fingerprint,
    now: Fingerprint,
    inputs: Inputs,
    is_meant: Callable[[], bool],
) -> list[Alert]:
    """Raises `UserError` unless the folder's runs can be brought into line with the settings `now`.

    `is_meant` says whether the user has shown the settings to be meant for these runs too.
    """
    changed = [key for key, value in {**_DEFAULTS, **earlier}.items() if now.get(key) != value]
    if fixed := [key for key in changed if key not in _DEFAULTS]:
        raise UserError(
            f"{out} holds runs analysed with another setting of {', '.join(fixed)}. Use the settings that "
            "each run's summary.json lists, or another --out."
        )
    # A sheet that is not given was more likely forgotten than withdrawn.
    if forgotten := [f"--{key}" for key in ("samples", "lot") if key in changed and not now[key]]:
        raise UserError(
            f"{out} holds runs analysed with the {' and '.join(forgotten)} that each run's summary.json "
            "lists. Give that again, or a corrected one, or use another --out."
        )
    if not changed:
        return []
    if not is_meant():
        _refuse_another_plex(out, changed, inputs.samples)
    if not all(map(_can_be_judged_again, runs)):
        raise UserError(
            f"{out} holds runs that another version of mzpilot analysed, with another setting of "
            f"{', '.join(changed)}. For new verdicts, run the files into another --out. For the fold changes "
            f"alone: {_quantify_command(out, inputs.settings.quant)}"
        )
    message = f"New setting of {', '.join(changed)}: earlier runs are judged and quantified again with it."
    return [
        Alert("note", "corrected", message, f"The results from before are in {_keep_results(out, runs)}.")
    ]
