"""Running mzpilot and Debian's Comet (`comet-ms`), which shares no code with it, as commands."""

import contextlib
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from figures import clocks_s, run_command

from mzpilot.chemistry.modifications import MODIFICATIONS, ModificationRule

COMET = shutil.which("comet-ms")
OXIDATION = ModificationRule(MODIFICATIONS["Oxidation"].mass, "M")
_SETTINGS = {
    "decoy_search": 1,
    "num_threads": 1,
    "peptide_mass_tolerance": 20,
    "isotope_error": 1,
    "max_variable_mods_in_peptide": 2,
    "variable_mod01": "0.0 X 0 3 -1 0 0 0.0",
    "fragment_bin_tol": 0.02,
    "fragment_bin_offset": 0.0,
    "theoretical_fragment_ions": 0,
    "digest_mass_range": "400.0 8000.0",
    "peptide_length_range": "6 50",
    "output_txtfile": 1,
    "output_pepxmlfile": 0,
    "num_output_lines": 1,
    "spectrum_batch_size": 1000,
}
ION_TRAP = {"fragment_bin_tol": 1.0005, "fragment_bin_offset": 0.4, "theoretical_fragment_ions": 1}


def tagged(tag_mass: float) -> dict[str, object]:
    return {"add_Nterm_peptide": tag_mass, "add_K_lysine": tag_mass, "clear_mz_range": "125.5 135.5"}


def comet(spectra: Path, fasta: Path, variable: Sequence[ModificationRule] = (), **settings: object) -> Path:
    """Search with trypsin, two missed cleavages and concatenated decoys. Gives the table of matches."""
    assert COMET, "comet-ms is not installed"
    folder = spectra.parent
    subprocess.run([COMET, "-p"], cwd=folder, capture_output=True, check=False)
    text = (folder / "comet.params.new").read_text()
    rules = {
        f"variable_mod{number:02d}": f"{rule.mass:.6f} {rule.residues} 0 2 -1 0 0 0.0"
        for number, rule in enumerate(variable, 1)
    }
    for name, value in (_SETTINGS | rules | settings).items():
        text, found = re.subn(rf"(?m)^{name} =.*$", f"{name} = {value}", text)
        assert found, f"Comet has no setting {name}"
    (folder / "comet.params").write_text(text)
    subprocess.run([COMET, f"-D{fasta.resolve()}", spectra.name], cwd=folder, capture_output=True, check=True)
    return spectra.with_suffix(".txt")


def ours(spectra: Path, fasta: Path, variable: Sequence[ModificationRule], tags: str = "none") -> Path:
    """Search with the defaults but for the modifications. Gives the table of matches."""
    table = spectra.with_suffix(".psms.tsv")
    rules = [part for rule in variable for part in ("--variable-mod", f"{rule.residues}={rule.mass:.6f}")]
    run_command("search", spectra, "--fasta", fasta, "--tags", tags, *rules, "-o", table)
    return table


@contextlib.contextmanager
def timed(what: str):
    """Print wall and CPU time, child processes included where the system counts them."""
    before = clocks_s()
    yield
    wall_s, cpu_s = (now - then for now, then in zip(clocks_s(), before, strict=True))
    print(f"{what}: {wall_s:.1f} s wall, {cpu_s:.1f} s CPU", flush=True)
