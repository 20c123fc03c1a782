import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public measurements, which is not part of the repository."""
    folder = Path(os.environ.get("MZPILOT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("real data are absent: set MZPILOT_DATA")
    return folder.resolve()


def pytest_make_parametrize_id(val, argname):
    """A file's bytes make no name for a test, and gzip's change with the clock."""
    return argname if isinstance(val, bytes) else None
