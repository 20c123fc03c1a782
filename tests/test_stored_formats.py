"""What a release stored opens in every later one. The archives are simulated data, and are never remade."""

import zipfile
from pathlib import Path

import pytest
from commands import call, read_tsv
from daemons import Daemon
from polars.testing import assert_frame_equal

from mzpilot.models.panel.locked import LockedPanel


def each_archive(pattern):
    archives = sorted(Path(__file__).with_name("stored").glob(pattern))
    return pytest.mark.parametrize("archive", archives, ids=lambda path: path.stem)


@each_archive("models-*.zip")
def test_a_stored_peptide_model_predicts_as_it_did(archive, tmp_path):
    """Tiny networks with random weights, so that a change in any feature shows."""
    with zipfile.ZipFile(archive) as stored:
        stored.extractall(tmp_path)
    for name in ("response", "esp", "fragments", "retention", "charge"):
        is_ranking = name in ("response", "esp")
        given = (
            ("response", "--fasta", tmp_path / "proteins.fasta")
            if is_ranking
            else (name, tmp_path / "peptides.tsv")
        )
        assert call("predict", *given, "--model", tmp_path / f"{name}.onnx", "-o", tmp_path / "now.tsv") == 0
        before = read_tsv(tmp_path / f"{name}.tsv").drop("flags")
        assert_frame_equal(
            read_tsv(tmp_path / "now.tsv").select(before.columns), before, rel_tol=2e-3, abs_tol=2e-3
        )


@each_archive("format-*.zip")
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
