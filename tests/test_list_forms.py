"""The `[export]` settings: the daemon's lists are those that `export` writes."""

from dataclasses import replace

import pytest
from commands import call

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.assay import Transition
from mzpilot.domain.instruments import find_instrument
from mzpilot.domain.settings.export import ExportSettings
from mzpilot.errors import UserError
from mzpilot.formats.assay import write_assay
from mzpilot.formats.settings_file import load_settings
from mzpilot.workflows.assays.lists import ListWriter
from mzpilot.workflows.assays.refresh import AssayKeeper
from mzpilot.workflows.inputs import Inputs

PEPTIDE = Peptide.parse("LVNELTEFAK")
ASSAY = tuple(
    Transition(
        protein="ALB",
        peptide=PEPTIDE,
        precursor_charge=2,
        precursor_mz=PEPTIDE.mz(2),
        fragment=f"y{at}",
        product_charge=1,
        product_mz=float(PEPTIDE.y_ions()[at - 1]),
        collision_energy=27.0,
        rt_min=12.0,
        window_min=2.0,
    )
    for at in (4, 5, 6, 7)
)
TEMPLATE = (
    "Compound,Start Time (min),End Time (min),Precursor (m/z),Product (m/z),"
    "Collision Energy (V),RF Lens (V)\nx,1,2,300,200,20,77\n"
)


def published(folder, settings, assay=ASSAY):
    write_assay(assay, folder / "locked.tsv")
    (folder / "template.csv").write_text(TEMPLATE)
    (folder / "mzpilot.toml").write_text(f"locked_assay = 'locked.tsv'\n{settings}")
    keeper = AssayKeeper(folder / "out", Inputs.load(load_settings(folder / "mzpilot.toml", {})))
    return keeper.refresh(None, set(), "From the settings.", is_final=True)[1]


@pytest.mark.parametrize(
    ("settings", "name", "flags", "mark"),
    [
        ("template = 'template.csv'", "altis.csv", "--template template.csv", ",77"),
        ("triggered = true\nprimaries = 3", "agilent.csv", "--triggered --primaries 3", "FALSE"),
        ("xml = true\ntemplate = 'template.csv'", "altis.xml", "", "SRMExp"),
        (
            "xml = true\nxml_model = 'OrbitrapAscend'\nxml_inclusion = true\nxml_experiment = 2",
            "tribrid.xml",
            "--model OrbitrapAscend --inclusion --experiment 2",
            "OrbitrapAscend",
        ),
    ],
)
def test_the_daemon_writes_what_export_does(tmp_path, monkeypatch, settings, name, flags, mark):
    monkeypatch.chdir(tmp_path)
    instrument = name.partition(".")[0]
    published(tmp_path, f"instrument = '{instrument}'\n[export]\n{settings}")
    assert call("export", "out/assay.tsv", "--instrument", instrument, "-o", name, *flags.split()) == 0
    wanted = (tmp_path / name).read_bytes()
    assert mark.encode() in wanted
    for folder in ("out/methods", "out/methods/history/0001"):
        assert (tmp_path / folder / name).read_bytes() == wanted


def test_xml_that_is_no_longer_kept_up_does_not_stay(tmp_path):
    for settings in ("", "xml = true", ""):
        published(tmp_path, settings)
        assert (tmp_path / "out/methods/altis.xml").exists() == bool(settings)


def test_a_list_without_times_is_not_triggered_yet(tmp_path):
    untimed = tuple(replace(row, rt_min=None, window_min=None) for row in ASSAY)
    alerts = published(tmp_path, "instrument = 'agilent'\ntriggered = true", untimed)
    assert {alert.severity for alert in alerts} == {"note"}
    assert any("not triggered yet" in alert.message for alert in alerts)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("triggered = true", "altis has no triggered list"),
        ("instrument = 'sciex'\nxml = true", "sciex does not take"),
        ("instrument = 'exploris'\ntemplate = 'template.csv'", "has a product m/z column"),
        ("xml_model = 'TSQAltis'", "need xml = true"),
    ],
)
def test_what_cannot_be_written_is_refused_at_the_start(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        published(tmp_path, settings)
    assert not (tmp_path / "out").exists()


def test_export_speaks_of_what_the_list_holds(tmp_path, capsys):
    volts = find_instrument("altis").collision_energy(PEPTIDE.mz(2), 2)
    write_assay(
        tuple(replace(row, collision_energy=volts, rt_min=None, window_min=None) for row in ASSAY),
        tmp_path / "assay.tsv",
    )
    assert call("export", tmp_path / "assay.tsv", "--instrument", "exploris", "-o", tmp_path / "prm.csv") == 0
    said = "".join(capsys.readouterr())
    assert "no column for collision energies" in said and "--energies" not in said
    assert "1 precursor has no retention time" in said and "prm.csv: 1 precursor." in said


@pytest.mark.parametrize("stem", ["altis", "scouting"])
def test_a_new_list_leaves_no_older_xml_beside_it(tmp_path, stem):
    for xml, names in ((True, {f"{stem}.csv", f"{stem}.xml"}), (False, {f"{stem}.csv"})):
        ListWriter(find_instrument("altis"), ExportSettings(xml=xml)).write(ASSAY, tmp_path, stem, {})
        assert {path.name for path in tmp_path.iterdir()} == names
