"""Which files a folder or a wildcard stands for."""

import pytest

from mzpilot.cli.options import expanded
from mzpilot.errors import UserError
from mzpilot.formats.run_order import mzml_files


@pytest.mark.parametrize(
    ("typed", "names"),
    [("", ["s1.mzml.gz", "s2.mzML", "s10.mzML"]), ("*.mzML", ["s2.mzML", "s10.mzML"])],
)
def test_folders_and_wildcards_give_their_runs_by_number(tmp_path, typed, names):
    folder = tmp_path / "run [1] é"
    folder.mkdir()
    for name in ("s10.mzML", "s2.mzML", "s1.mzml.gz", "s2.raw", "._s2.mzML"):
        (folder / name).touch()
    assert [path.name for path in mzml_files(expanded([folder / typed]))] == names


def test_a_folder_without_runs_is_refused(tmp_path):
    with pytest.raises(UserError, match="has no mzML file"):
        mzml_files([tmp_path])
