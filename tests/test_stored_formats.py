"""What a release stored opens in every later one. The archives are simulated data, and are never remade."""

import zipfile
from pathlib import Path

import pytest
from commands import call, read_tsv
from daemons import Daemon

from mzpilot.models.panel.locked import LockedPanel


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).with_name("stored").glob("*.zip")), ids=lambda path: path.stem
)
def test_a_stored_experiment_is_pooled_again_and_its_cut_run_is_analysed(archive, tmp_path):
    with zipfile.ZipFile(archive) as stored:
        stored.extractall(tmp_path)
    out, flags = (
        tmp_path / "out",
        ("--fasta", tmp_path / "run.fasta", "--samples", tmp_path / "run.samples.tsv"),
    )
    before = read_tsv(out / "proteins.tsv")
    (out / "proteins.tsv").unlink()
    with Daemon(out, *flags) as daemon:
        daemon.wait_for()
        assert call("stop", "--to", daemon.address) == 0
    assert len(read_tsv(out / "cut/scans.tsv")) == 20
    both = before.join(read_tsv(out / "proteins.tsv"), "protein")
    assert len(both) >= 0.9 * len(before) > 10
    assert both["log2_fold_change_right"].to_list() == pytest.approx(both["log2_fold_change"], abs=0.3)
    assert len(LockedPanel.load(tmp_path / "panel.onnx").proteins) == 13
