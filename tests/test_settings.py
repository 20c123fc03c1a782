import re

import pytest
from commands import call

from mzpilot.domain.settings import Settings
from mzpilot.errors import UserError
from mzpilot.formats.settings_file import load_settings


def load(folder, text, **flags):
    (folder / "mzpilot.toml").write_text(text, "utf-8")
    return load_settings(folder / "mzpilot.toml", flags)


def test_the_file_from_init_states_the_true_defaults_and_is_never_overwritten(tmp_path):
    assert [call("init", tmp_path) for _ in range(2)] == [0, 1]
    text = (tmp_path / "mzpilot.toml").read_text("utf-8")
    defaults, count = re.subn(r"(?m)^# (\w+ = (?!.*an example).*)$", r"\1", text)
    assert count > 15
    assert load(tmp_path, defaults) == Settings()


def test_flags_override_the_file_whose_paths_start_at_its_folder(tmp_path):
    settings = load(
        tmp_path,
        "\ufeff[Search]\r\nFASTA = 'é.fasta'\r\nmissed-cleavages = 1\r\ntags = 'none'",
        tags="TMT 10plex",
    )
    assert settings.search.fasta == str(tmp_path / "é.fasta")
    assert (settings.search.missed_cleavages, settings.quant.tags) == (1, "tmt10")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fastq = 'x'", "Did you mean fasta"),
        ("missed_cleavages = 99", "missed_cleavages is not valid"),
        ('fasta = "C:\\Users"', "Windows path"),
        ("tags = 'tmt12'", "tmt10, tmt11"),
        ("fixed_mods = ['C=57', 'C=46']", "two fixed modifications"),
        ("fragment_tolerance = '20'", "not a tolerance"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, text)
