"""What `simulate run` and `simulate cohort` write, read by our readers and by outside ones."""

import gzip
import hashlib
import json
import re
import socket

import msgspec
import numpy as np
import polars as pl
import pytest
from commands import call, read_tsv

from mzpilot.chemistry.kits import KITS
from mzpilot.domain.scan import Scan, ScanHeader
from mzpilot.formats.assay import read_assay
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.lot import read_lot_sheet
from mzpilot.formats.mzml import MzmlRun
from mzpilot.formats.mzml_writer import write_mzml
from mzpilot.simulation.run import Fault, RunSpec, SimulatedRun
from mzpilot.streaming import playback
from mzpilot.workflows.simulate.run import deliver_run

MODES = ("ft-ms2", "sps-ms3", "faims", "label-free", "prm", "mrm")


def simulate(*arguments):
    return call("simulate", *arguments)


@pytest.fixture(scope="module", params=MODES)
def written(request, tmp_path_factory):
    """A short run with lost scans: the file that the command wrote, and the same run in memory."""
    path = tmp_path_factory.mktemp("run") / "short.mzML"
    flags = ["--mode", request.param, "--minutes", 0.4, "--proteins", 5, "--fault", "lost-scans,onset=0.2"]
    assert simulate("run", "-o", path, "--seed", 2, *flags) == 0
    spec = RunSpec(2, request.param, duration_min=0.4, n_proteins=5, faults=(Fault("lost-scans", 0.2),))
    return path, list(SimulatedRun(spec))


def test_the_mzml_is_valid(written, data):
    etree = pytest.importorskip("lxml.etree")
    schema = etree.XMLSchema(etree.parse(data / "vendor" / "schemas" / "psi" / "mzML1.1.3_idx.xsd"))
    schema.assertValid(etree.parse(written[0]))


def test_the_index_and_checksum_are_right(written):
    content = written[0].read_bytes()
    offsets = re.findall(rb'<offset idRef=("[^"]*")>(\d+)<', content)
    assert len(offsets) == len(written[1])
    for name, at in offsets:
        assert re.compile(rb'<(spectrum|chromatogram) index="\d+" id=' + re.escape(name)).match(
            content, int(at)
        )
    assert content[int(re.search(rb"<indexListOffset>(\d+)", content)[1]) :].startswith(b"<indexList ")
    before, checksum = re.fullmatch(rb"(.*<fileChecksum>)(\w+).*", content, re.DOTALL).groups()
    assert hashlib.sha1(before).hexdigest().encode() == checksum


def test_pyopenms_reads_the_same_numbers(written):
    openms = pytest.importorskip("pyopenms")
    experiment = openms.MSExperiment()
    openms.MzMLFile().load(str(written[0]), experiment)
    for theirs, ours in zip(
        [*experiment.getSpectra(), *experiment.getChromatograms()], written[1], strict=True
    ):
        axis, intensity = theirs.get_peaks()
        assert theirs.getNativeID() == ours.header.native_id and np.array_equal(intensity, ours.intensity)
        if isinstance(ours, Scan):
            assert np.array_equal(axis, ours.mz) and theirs.getRT() == pytest.approx(60 * ours.header.rt_min)
            assert len(theirs.getPrecursors()) == len(ours.header.precursors)
        else:
            assert axis == pytest.approx(60 * ours.rt_min)
            assert theirs.getProduct().getMZ() == ours.header.product_mz


def test_our_reader_gets_all_but_what_converters_drop(written):
    delivered = {item.header.native_id for item in written[1]}
    for found, made in zip(MzmlRun(written[0]), written[1], strict=True):
        assert np.array_equal(found.intensity, made.intensity)
        if not isinstance(made, Scan):
            assert found.header == made.header
            continue
        dropped = {"agc_target": None, "agc_fill": None, "max_injection_ms": None, "precursors": ()}
        assert msgspec.structs.replace(found.header, **dropped) == msgspec.structs.replace(
            made.header, **dropped
        )
        assert np.array_equal(found.noise, made.noise)
        for theirs, ours in zip(found.header.precursors, made.header.precursors, strict=True):
            assert theirs.parent_id == ours.parent_id or ours.parent_id not in delivered
            assert (theirs.mz, theirs.charge, theirs.parent_level) == (
                ours.mz,
                ours.charge,
                ours.parent_level,
            )
            assert theirs.isolation_low_mz == pytest.approx(ours.isolation_low_mz, abs=1e-8)


def test_the_truth_names_every_delivered_item_and_the_fault(written):
    path, items = written
    truth = read_tsv(path.with_name("short.truth.tsv"))
    if "lost" in truth.columns:
        assert truth.filter("lost")["rt_min"].min() > 0.19
        truth = truth.filter(~pl.col("lost"))
    assert truth["native_id"].to_list() == [item.header.native_id for item in items]
    faults = read_tsv(path.with_name("short.truth-faults.tsv"))
    assert faults.select("fault", "onset_min", "end_min", "size").rows() == [("lost-scans", 0.2, None, 0.3)]
    proteins = read_tsv(path.with_name("short.truth-proteins.tsv"))
    assert tuple(proteins["protein"]) == read_fasta(path.with_name("short.fasta")).names
    assert json.loads(path.with_name("short.settings.json").read_text())["spec"]["seed"] == 2


def test_gzip_holds_the_same_bytes_and_repeats(tmp_path):
    scans = [Scan(ScanHeader('scan=1 <&"é>', 1, 0.5), np.array([400.0]), np.array([7], np.float32))]
    for name in ("a.mzML", "b.mzML.gz", "c.mzML.gz"):
        write_mzml(scans, tmp_path / name)
    assert (tmp_path / "b.mzML.gz").read_bytes() == (tmp_path / "c.mzML.gz").read_bytes()
    assert gzip.decompress((tmp_path / "b.mzML.gz").read_bytes()) == (tmp_path / "a.mzML").read_bytes()
    assert [scan.header for scan in MzmlRun(tmp_path / "b.mzML.gz")] == [scans[0].header]


def test_a_users_lot_fasta_and_conditions_are_followed(tmp_path):
    mine = tmp_path / "simulated.fasta"
    mine.write_text(">sp|P1|MINE a note\nLVNELTEFAKAGLDNVDAESKYLYEIAR\n")
    before = mine.read_text()
    channels = KITS["tmt6"].channels
    lot = np.eye(6)
    lot[0, :2] = 0.8, 0.2
    rows = [["tag", *channels], *([name, *row] for name, row in zip(channels, lot, strict=True))]
    (tmp_path / "lot.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    flags = ["--tags", "tmt6", "--conditions", "a,empty,a,b,b,b", "--minutes", 0.5, "--load", 30]
    assert simulate("run", "-o", tmp_path, "--fasta", mine, "--lot", tmp_path / "lot.csv", *flags) == 0

    assert mine.read_text() == before
    assert read_lot_sheet(tmp_path / "simulated.lot.tsv").matrix(KITS["tmt6"]) == pytest.approx(lot.T)
    assert set(read_tsv(tmp_path / "simulated.truth.tsv")["protein"]) == {None, "sp|P1|MINE"}
    sheet = read_tsv(tmp_path / "simulated.samples.tsv")
    assert sheet.select("condition", "replicate").rows()[:4] == [("a", 1), ("empty", 1), ("a", 2), ("b", 1)]
    first, second = (
        sum(
            scan.intensity[np.abs(scan.mz - mz) < 0.003].sum()
            for scan in MzmlRun(tmp_path / "simulated.mzML")
        )
        for mz in KITS["tmt6"].reporter_mz[:2]
    )
    assert second / first == pytest.approx(0.25, rel=0.05)


def test_an_assay_drives_the_run_and_sets_its_length(tmp_path, capsys):
    assay = tmp_path / "assay.tsv"
    header = (
        "protein,peptide,precursor_charge,precursor_mz,fragment,product_charge,product_mz,rt_min,window_min"
    )
    assay.write_text(f"{header}\nBSA,LVNELTEFAK,2,582.319,y8,1,951.478,41,2\n")
    assert simulate("run", "--assay", assay, "--load", 100, "-o", tmp_path) == 0
    (trace,) = MzmlRun(tmp_path / "simulated.mzML")
    assert trace.rt_min[trace.intensity.argmax()] == pytest.approx(41, abs=0.15)
    assert simulate("run", "--assay", assay, "--minutes", 30, "-o", tmp_path) == 1
    assert "scheduled until 42.0 min" in capsys.readouterr().err


@pytest.fixture
def port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_a_live_run_that_is_stopped_keeps_its_truth(tmp_path, monkeypatch, port):
    def receive(name, items, **options):
        for _ in range(3):
            next(items)
        raise KeyboardInterrupt

    monkeypatch.setattr(playback, "send_run", receive)
    with pytest.raises(KeyboardInterrupt):
        deliver_run(SimulatedRun(RunSpec(duration_min=0.2)), tmp_path, str(port))
    assert len(read_tsv(tmp_path / "simulated.truth.tsv")) == 3


def test_a_bad_speed_is_refused_before_anything_is_written(tmp_path, capsys, port):
    assert simulate("run", "-o", tmp_path, "--to", port, "--speed", "fast") == 1
    assert "not a speed" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_live_run_is_sent_as_simulated_with_its_agc_values(tmp_path, monkeypatch, port):
    sent = {}

    def receive(name, items, **options):
        sent.update(options, headers=[scan.header for scan in items])
        return playback.Delivery(name, len(sent["headers"]), False, None)

    monkeypatch.setattr(playback, "send_run", receive)
    assert simulate("run", "--to", port, "--speed", "20", "--minutes", 0.2, "-o", tmp_path) == 0
    assert (sent["address"], sent["speed"], sent["simulated"]) == (f"tcp://127.0.0.1:{port}", 20, True)
    assert all(header.agc_target for header in sent["headers"]) and not list(tmp_path.glob("*.mzML"))
    assert len(read_tsv(tmp_path / "simulated.truth.tsv")) == len(sent["headers"])


def test_a_cohort_is_written_with_its_sheet_and_truth(tmp_path):
    flags = [
        "--cases",
        3,
        "--controls",
        3,
        "--proteins",
        4,
        "--panel-size",
        1,
        "--stable",
        1,
        "--batch-size",
        4,
    ]
    assert simulate("cohort", "-o", tmp_path, *flags, "--fault", "3:spray-loss") == 0
    sheet, assay = read_tsv(tmp_path / "samples.tsv"), read_assay(tmp_path / "assay.tsv")
    assert sheet["type"].to_list() == ["pool", *["sample"] * 4, "blank", "pool", "sample", "sample", "blank"]
    assert sheet["batch"].to_list() == [1] * 6 + [2] * 4
    assert read_tsv(tmp_path / "truth" / "faults.tsv").select("sample", "fault").rows() == [
        (sheet["sample"][2], "spray-loss")
    ]

    peaks = read_tsv(tmp_path / "truth" / "peaks.tsv").filter(sample=sheet["sample"][1])
    traces = list(MzmlRun(tmp_path / "runs" / sheet["file"][1]))
    assert len(traces) == len(assay) == 4 * 12
    areas = [np.trapezoid(trace.intensity - trace.intensity[:8].mean(), trace.rt_min) for trace in traces]
    assert np.median(np.abs(np.log(areas / peaks["area"].to_numpy()))) < 0.05
    cohort = read_tsv(tmp_path / "truth" / "cohort.tsv")
    assert cohort.columns == ["sample", "class", "batch", *dict.fromkeys(row.protein for row in assay)]
    assert sorted(cohort["class"]) == ["case"] * 3 + ["control"] * 3 + ["pool"] * 2


SMALL = {
    "run": "--minutes 0.1 --proteins 2",
    "cohort": "--cases 1 --controls 1 --proteins 1 --panel-size 0 --stable 0",
    "spectra": "--count 2 --proteins 5",
}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("run", "simulated.mzML"),
        ("run", "simulated.samples.tsv"),
        ("cohort", "assay.tsv"),
        ("cohort", "settings.json"),
        ("spectra", "proteins.fasta"),
    ],
)
def test_only_simulated_files_are_replaced(command, name, tmp_path, capsys):
    (tmp_path / name).write_text("irreplaceable")
    arguments = [command, "-o", tmp_path, *SMALL[command].split()]
    assert simulate(*arguments) == 1
    assert "was not made by this simulator" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["irreplaceable"]
    (tmp_path / name).unlink()
    assert simulate(*arguments) == simulate(*arguments) == 0


def test_spectra_are_never_left_beside_another_seeds_fasta(tmp_path, capsys):
    arguments = ["spectra", "-o", tmp_path, *SMALL["spectra"].split()]
    assert (
        simulate(*arguments, "--seed", 1) == simulate(*arguments) == simulate(*arguments, "--noise", 9) == 0
    )
    assert simulate(*arguments, "--seed", 1) == 1
    assert "other settings" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "Say where the run goes"),
        ("run -o out --seed=-1", "The seed is -1"),
        ("run -o out --loading 1,x", "not a list of numbers"),
        ("run -o out --fault fire", "is not a fault"),
        ("run -o out --fasta absent.fasta", "Cannot open"),
        ("cohort -o out --fault spray-loss", "names no injection"),
        ("cohort -o out --fault 999:spray-loss", "The injection of a fault is 999"),
        ("spectra -o out --count 0", "The number of spectra is 0"),
    ],
)
def test_bad_input_gives_a_message_and_no_files(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert simulate(*arguments.split()) == 1
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
