"""A cohort's injections, one after another: verdicts, tables, scores and the refreshed list."""

import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from commands import read_tsv
from figures import command
from rich.console import Console
from robustness import tables

from mzpilot.cli.main import main
from mzpilot.daemon.dashboard import dashboard
from mzpilot.daemon.pool import Pool
from mzpilot.daemon.status import RunStatus, Status
from mzpilot.domain.cohort import Analyte
from mzpilot.domain.findings import ExperimentFindings
from mzpilot.domain.instruments import find_instrument
from mzpilot.errors import UserError
from mzpilot.export.read import import_assay
from mzpilot.export.write import export_assay
from mzpilot.formats.assay import read_assay, write_assay
from mzpilot.formats.cohort import read_cohort
from mzpilot.formats.fasta_writer import write_fasta
from mzpilot.formats.mzml_writer import write_mzml
from mzpilot.formats.output import write_table
from mzpilot.formats.settings_file import load_settings
from mzpilot.models.panel.definition import Definition, Input, Marker
from mzpilot.models.panel.graph import lock
from mzpilot.models.panel.levels import Recipe
from mzpilot.simulation.cohort import CohortSpec, SimulatedCohort
from mzpilot.simulation.faults import Fault
from mzpilot.simulation.run import RunSpec, SimulatedRun
from mzpilot.simulation.tables import injection_sheet
from mzpilot.simulation.targets import Vial
from mzpilot.workflows.analyser import analyse_run
from mzpilot.workflows.assays.refresh import AssayKeeper
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.records import RunInfo
from mzpilot.workflows.results import RunResult
from mzpilot.workflows.targeted.keeper import Arrival, CohortKeeper
from mzpilot.workflows.targeted.setup import open_experiment
from mzpilot.workflows.targeted.traces import prm_channels, srm_channels
from mzpilot.workflows.verdict import run_findings

SPEC = CohortSpec(
    n_cases=5,
    n_controls=5,
    n_proteins=6,
    panel_size=2,
    n_stable=1,
    pool_every=4,
    drift_min=0,
    duration_min=10,
)
ASSAY = SimulatedCohort(SPEC).assay
PROTEINS = list(dict.fromkeys(row.protein for row in ASSAY))
LIGHT = tuple(row for row in ASSAY if row.label == "light")


def save_panel(path, proteins=PROTEINS[:4], is_ratio=True):
    """Its logit is the first protein's log2 level less the second's."""

    def marker(protein, coefficient):
        analytes = tuple(
            Analyte(protein, str(row.peptide), 2, row.fragment, 1, row.precursor_mz, row.product_mz)
            for row in LIGHT
            if row.protein == protein
        )
        recipe = Recipe(protein, analytes or (Analyte(protein),), (0.0,) * (len(analytes) or 1), is_ratio)
        return Marker(Input(recipe, 0.0 if is_ratio else 15.0, 3.0), coefficient, -8.0)

    markers = tuple(map(marker, proteins, (1.0, -1.0, 0.0, 0.0)))
    facts = {"intercept": 0.0, "reference_value": 0.5, "prevalence": 0.5, "max_missing": 1}
    lock(Definition(markers=markers, case="case", control="control", **facts), "test").save(path)
    return str(path)


class Bench:
    """What the worker does with each injection, without processes or stores."""

    def __init__(self, folder, assay=ASSAY, sheet=None, **settings):
        if assay:
            write_assay(assay, folder / "locked.tsv")
            settings["locked_assay"] = str(folder / "locked.tsv")
        if sheet:
            (folder / "sheet.csv").write_text(sheet)
            settings["samples"] = str(folder / "sheet.csv")
        self.out, self.assay, self.inputs = folder / "out", assay, Inputs.load(load_settings(None, settings))
        self.keeper, self.pool = (
            CohortKeeper(self.out, self.inputs),
            Pool(self.out, open_experiment(self.out, self.inputs)),
        )
        self.experiment, self.count = self.pool.refresh(True), 0

    def add(self, name, traces, is_final=True):
        self.count += 1
        result = RunResult(RunInfo(name), *analyse_run(tuple, self.inputs.settings, None), None, is_final)
        arrival = Arrival(run_findings(result, self.inputs), srm_channels(traces), self.count)
        return self.keeper.add(arrival) if is_final else self.keeper.preview(arrival)

    def traces(self, amounts=None, standards=1.0, assay=None, later_min=0.0, faults=(), load=1.0):
        known = self.assay or ASSAY
        apexes = {row.peptide.sequence: row.rt_min + later_min for row in known}
        vial = Vial(dict.fromkeys({row.protein for row in known}, 1.0) | (amounts or {}), standards, apexes)
        spec = RunSpec(0, "mrm", duration_min=10, injection=self.count + 1, faults=faults, load=load)
        return list(SimulatedRun(spec, assay=assay or known, vial=vial))

    def inject(self, name="", **how):
        return self.add(name or f"run{self.count + 1}", self.traces(**how))

    def refresh(self, analysed):
        self.pool.observe(analysed.observations())
        self.experiment = self.pool.refresh(True)


def codes(analysed):
    return {alert.code: alert.severity for alert in analysed.run_findings.alerts if alert.severity != "note"}


def test_each_fault_gets_its_alert_and_sound_injections_get_none(tmp_path):
    bench = Bench(tmp_path)
    assert [bench.inject().findings.verdict for _ in range(4)] == ["ok"] * 4
    assert codes(bench.inject(standards=0)) == {"lost-standards": "fault", "weak-signal": "fault"}
    assert codes(bench.inject(load=0.2)) == {"weak-signal": "warning"}
    assert codes(bench.inject(amounts=dict.fromkeys(PROTEINS, 0))) == {"no-peaks": "warning"}
    assert codes(bench.inject(assay=ASSAY[:12]))["wrong-method"] == "fault"
    assert codes(bench.inject(faults=(Fault("spray-loss", 4),)))["lost-standards"] == "fault"
    assert "truncated" in codes(bench.inject(later_min=0.53))
    traces = bench.traces()
    bench.add("first", traces)
    assert codes(bench.add("copy", traces))["same-measurement"] == "warning"
    assert bench.keeper.state.cohort.usable("sample")[-2:].tolist() == [True, False]


def test_without_standards_earlier_injections_are_the_reference(tmp_path):
    bench = Bench(tmp_path, LIGHT)
    assert [bench.inject().findings.verdict for _ in range(4)] == ["unchecked", "ok", "ok", "ok"]
    assert bench.inject(faults=(Fault("interference"),)).findings.shifted_ion_ratios == 1
    assert codes(bench.inject(amounts=dict.fromkeys(PROTEINS[:4], 0)))["missing-peaks"] == "fault"
    assert codes(bench.inject(later_min=0.55))["truncated"] == "fault"


def test_blanks_pools_calibrants_and_markers(tmp_path):
    assay = tuple(
        replace(row, protein="sp|P68871|HBB_HUMAN") if row.protein == PROTEINS[0] else row for row in ASSAY
    )
    amounts = ["0,00001", "0,1", "0,3", "1", "3"]
    sheet = "File name;Sample type;Concentration\n" + "".join(
        [f"std{at}.raw;Standard;{amount}\n" for at, amount in enumerate(amounts)]
        + [
            f"{name}.raw;{kind};\n"
            for name, kind in (("wash", "Blank"), ("mixup", "Blank"), *((f"p{at}", "QC") for at in range(3)))
        ]
        + [f"s{at}.raw;Unknown;\n" for at in range(4)]
    )
    bench, proteins = Bench(tmp_path, assay, sheet), {row.protein for row in assay}
    for at, amount in enumerate(amounts):
        bench.inject(f"std{at}", amounts=dict.fromkeys(proteins, float(amount.replace(",", "."))))
    for at, amount in enumerate((0.9, 1, 1.1)):
        bench.inject(f"p{at}", amounts=dict.fromkeys(proteins, amount))
    assert [codes(bench.inject(f"s{at}")) for at in range(3)] == [{}] * 3
    red = bench.inject("s3", amounts={"sp|P68871|HBB_HUMAN": 10})
    assert codes(red) == {"haemolysis": "warning"} and red.findings.haemolysis_fold == pytest.approx(
        10, rel=0.1
    )
    wash = bench.inject(
        "wash", amounts=dict.fromkeys(proteins, 0.05) | {"sp|P68871|HBB_HUMAN": 0.5}, standards=0.05
    )
    assert codes(wash) == {"carry-over": "warning"} and wash.findings.carry_over == pytest.approx(
        0.05, rel=0.2
    )
    assert codes(bench.inject("mixup")) == {"not-blank": "fault"}
    assert bench.keeper.state.write(bench.out) == []
    quality = read_tsv(bench.out / "cohort.qc.tsv")
    assert quality["pool_cv"].median() == pytest.approx(0.1, abs=0.02)
    assert quality["loq"].median() == 0.1 and quality["slope"].median() == pytest.approx(1, rel=0.05)
    msstats = read_tsv(bench.out / "cohort.msstats.tsv")
    assert len(msstats) == 4 * len(assay) and set(msstats["IsotopeLabelType"]) == {"L", "H"}
    back = read_cohort(bench.out / "cohort.tsv")
    assert back.light == pytest.approx(bench.keeper.state.cohort.light, nan_ok=True, rel=1e-6)


@pytest.mark.parametrize("assay", [ASSAY, LIGHT], ids=["heavy", "light"])
def test_a_sample_that_lost_its_fibrinogen_has_clotted(tmp_path, assay):
    bench = Bench(
        tmp_path, tuple(replace(row, protein="FGB") if row.protein == PROTEINS[0] else row for row in assay)
    )
    first, *_ = (bench.inject() for _ in range(6))
    assert "earlier samples" in first.run_findings.why_not_checked["clotting"]
    clotted = bench.inject(amounts={"FGB": 0.1})
    assert codes(clotted) == {"clotting": "warning"}
    assert clotted.findings.fibrinogen_fold == pytest.approx(0.1, abs=0.03)
    for _ in range(4):  # a whole batch of serum
        assert "clotting" in codes(bench.inject(amounts={"FGB": 0}))
    for how in ({"amounts": {"FGB": 0.5}}, {"amounts": {"FGB": 8}}, {"load": 0.15}):
        assert "clotting" not in codes(bench.inject(**how))


def test_few_points_across_the_standard_do_not_hide_clotting(tmp_path):
    bench = Bench(
        tmp_path, tuple(replace(row, protein="FGB") if row.protein == PROTEINS[0] else row for row in ASSAY)
    )
    for _ in range(6):
        bench.inject()
    traces = bench.traces(amounts={"FGB": 0})
    sparse = [replace(each, rt_min=each.rt_min[::6], intensity=each.intensity[::6]) for each in traces]
    assert {"few-points", "clotting"} <= codes(bench.add("sparse", sparse)).keys()


@pytest.mark.parametrize("offset_ppm", [0, -9, 45])
def test_prm_shows_its_mass_offset_and_srm_says_that_it_cannot(tmp_path, offset_ppm):
    run = SimulatedRun(RunSpec(0, "prm", "none", duration_min=4, n_proteins=3, mass_offset_ppm=offset_ppm))
    bench = Bench(tmp_path, run.assay, instrument="exploris")
    srm = bench.inject()
    assert srm.run_findings.why_not_checked["mass accuracy"] == "the run has no spectra"
    prm = bench.keeper.add(replace(srm.arrival, channels=prm_channels(run)))
    assert prm.findings.mass_offset_ppm == pytest.approx(offset_ppm, abs=1.5)
    assert ("mass-offset" in codes(prm)) == bool(offset_ppm)


def test_the_sheet_is_read_again_and_changes_earlier_verdicts(tmp_path):
    bench = Bench(tmp_path, sheet="sample,class\na,case\n")
    bench.inject("a")
    assert (
        codes(bench.inject("b", amounts=dict.fromkeys(PROTEINS, 0), standards=0))["not-in-sheet"] == "warning"
    )
    for text, verdict, problems in (("a,case,\nb,,nonsense\n", "fault", 1), ("a,case,\nb,,blank\n", "ok", 0)):
        (tmp_path / "sheet.csv").write_text("sample,class,type\n" + text)
        assert bench.keeper.follow_sheet() and not bench.keeper.follow_sheet()
        findings = bench.keeper.state.findings
        assert findings.latest[-1].verdict == verdict
        assert sum(alert.code == "sample-sheet" for alert in findings.alerts) == problems


def test_an_alert_comes_first_and_the_loaded_version_is_recognised(tmp_path):
    bench, seen = Bench(tmp_path), []
    for step in range(12):
        bench.refresh(analysed := bench.inject(later_min=0.045 * step))
        seen += [code for code in codes(analysed) if code not in seen]
        assert analysed.findings.method_version == 1
    assert seen[:2] == ["drift", "truncated"]
    after = bench.inject(later_min=0.6, assay=read_assay(bench.out / "assay.tsv"))
    assert (after.findings.method_version, after.findings.truncated) == (bench.experiment.assay.version, 0)
    moved = tuple(replace(row, rt_min=row.rt_min + 5 * (at // 6 % 2) - 2.5) for at, row in enumerate(ASSAY))
    assert (
        bench.inject(assay=tuple(row for row in moved if 1 < row.rt_min < 9)).findings.method_version is None
    )


def test_a_refresh_keeps_only_the_runs_that_it_needs(tmp_path):
    bench = Bench(tmp_path, ASSAY[:18])
    observations = bench.inject().observations()
    for number in range(40):
        sightings = observations.sightings[: 2 if number else 3]
        bench.pool.observe(type(observations)(f"run{number}", sightings, is_targeted=True))
    bench.pool.refresh(True)
    for keeper in (bench.pool.experiment.keeper, AssayKeeper(bench.out, bench.inputs)):
        assert list(keeper._runs) == ["run0", *(f"run{number}" for number in range(16, 40))]


def test_closed_windows_are_judged_while_the_run_goes_on(tmp_path):
    bench = Bench(tmp_path, panel=save_panel(tmp_path / "panel.onnx"))
    early = bench.add("live", bench.traces(standards=0)[:50], is_final=False)
    assert codes(early) == {"lost-standards": "fault"} and 0 < early.findings.precursors < 9
    assert not early.findings.call and not bench.keeper.state.record.injections


def test_a_panel_gets_its_own_assay_and_calls_only_what_it_can(tmp_path):
    bench = Bench(tmp_path, None, panel=save_panel(tmp_path / "panel.onnx"))
    own = tuple(row for row in ASSAY if row.protein in PROTEINS[:4])
    listed = read_assay(bench.out / "assay.tsv")
    assert sorted(row.product_mz for row in listed) == pytest.approx(sorted(row.product_mz for row in own))
    high = bench.inject(amounts={PROTEINS[0]: 3}, assay=own).findings
    assert (high.call, high.score) == ("case", pytest.approx(1 / (1 + np.exp(-np.log2(3))), abs=0.02))
    assert bench.inject(amounts={PROTEINS[0]: 0}, assay=own).findings.call == "control"
    assert (
        "2 of 4 proteins are missing"
        in bench.inject(amounts=dict.fromkeys(PROTEINS[:2], 0), assay=own).findings.reason
    )
    assert bench.inject(standards=0, assay=own).findings.reason.startswith("failed QC: 8 of 8 standards")


@pytest.mark.parametrize("assay", [ASSAY, LIGHT])
def test_a_protein_that_left_its_window_is_not_taken_for_absent(tmp_path, assay):
    bench = Bench(tmp_path, assay, panel=save_panel(tmp_path / "panel.onnx", is_ratio=assay is ASSAY))
    shift_min = 2 if assay is ASSAY else 0.6
    moved = tuple(replace(row, rt_min=row.rt_min - shift_min * (row.protein == PROTEINS[1])) for row in assay)
    for lacking in (moved, tuple(row for row in assay if row.protein != PROTEINS[1])):
        assert bench.inject().findings.score is not None
        findings = bench.inject(assay=lacking).findings
        assert (findings.verdict, findings.call) == ("warning", "no call") and PROTEINS[1] in findings.reason


def test_inputs_that_cannot_work_are_refused_at_the_start(tmp_path):
    panel = save_panel(tmp_path / "panel.onnx")
    with pytest.raises(UserError, match="with heavy partners"):
        Bench(tmp_path, LIGHT, panel=panel)
    with pytest.raises(UserError, match="no peptide for OTHER"):
        Bench(tmp_path, None, panel=save_panel(tmp_path / "bare.onnx", ["OTHER"]))
    with pytest.raises(UserError, match="another sample on line 2"):
        Bench(tmp_path, sheet="sample,file\na,x.raw\nb,X.mzML\n")


def test_another_instruments_list_keeps_its_run_length_and_gets_new_energies(tmp_path):
    unscheduled = tuple(replace(row, rt_min=None, window_min=None) for row in ASSAY)
    export_assay(unscheduled, "quantiva", tmp_path / "list.csv", run_length_min=95)
    bench = Bench(tmp_path, None, locked_assay=str(tmp_path / "list.csv"), instrument="sciex")
    sciex = find_instrument("sciex")
    for row in read_assay(bench.out / "assay.tsv"):
        assert row.label == "heavy" or row.collision_energy == sciex.collision_energy(row.precursor_mz, 2)
    assert all("--energies" not in alert.message for alert in bench.experiment.alerts)
    shutil.rmtree(bench.out)
    Bench(tmp_path, None, locked_assay=str(tmp_path / "list.csv"), instrument="altis")
    export_assay(unscheduled, "altis", tmp_path / "wanted.csv", run_length_min=95)
    written, wanted = (
        pl.read_csv(path).select(pl.col("^.*(min|Energy).*$"))
        for path in (bench.out / "methods/altis.csv", tmp_path / "wanted.csv")
    )
    assert written.width == 3 and written.equals(wanted)


def test_scouting_runs_give_a_tight_method_streamed_or_from_files(tmp_path):
    write_fasta(SimulatedCohort(SPEC).proteome, tmp_path / "p.fasta")
    (tmp_path / "targets.txt").write_text("\n".join(PROTEINS[:3]))
    names = {"fasta": str(tmp_path / "p.fasta"), "targets": str(tmp_path / "targets.txt")}
    bench = Bench(tmp_path, None, heavy=True, run_length_min=10, **names)

    scout = SimulatedRun(
        RunSpec(0, "mrm", duration_min=10), assay=import_assay(bench.out / "methods/scouting.csv").assay
    )
    bench.refresh(analysed := bench.add("first", list(scout)))
    assert analysed.findings.verdict == "ok" and not bench.keeper.state.record.injections
    assert not bench.add("again", list(scout)[1:]).injection.is_scouting
    write_mzml(scout, tmp_path / "scout.mzML")
    flags = [f"--{key}={value}" for key, value in names.items()]
    assert (
        main(
            [
                "design",
                *flags,
                "--heavy",
                f"--calibrate={tmp_path / 'scout.mzML'}",
                "-o",
                str(tmp_path / "a.tsv"),
            ]
        )
        == 0
    )
    apexes = {each.transition.peptide.sequence: each.apex_min for each in scout.trace_truth}
    for path in (bench.out / "assay.tsv", tmp_path / "a.tsv"):
        assay = read_assay(path)
        assert {row.window_min for row in assay} == {2.0}
        assert [row.rt_min for row in assay] == pytest.approx(
            [apexes[row.peptide.sequence] for row in assay], abs=0.03
        )


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
def test_the_dashboard_shows_the_cohort(tmp_path, size):
    bench = Bench(tmp_path, panel=save_panel(tmp_path / "panel.onnx"))
    bench.inject("[red]a", amounts={PROTEINS[0]: 3})
    run = RunStatus("b", "finished", 0, findings=bench.inject("b", standards=0).run_findings)
    status = Status("", "listening", "", "", 0, [run], ExperimentFindings(), [], bench.keeper.state.findings)
    console = Console(width=size[0], height=size[1])
    with console.capture() as screen:
        console.print(dashboard(status, *size))
    assert all(text in screen.get() for text in ("FAULT", "[red]a", "case (0.8", "no call", "0/12 standards"))


def test_run_scores_a_cohort_and_a_restart_changes_no_table(tmp_path):
    cohort = SimulatedCohort(replace(SPEC, drift_min=0.4, faults=((4, Fault("spray-loss", 3)),)))
    write_assay(ASSAY, tmp_path / "assay.tsv")
    write_table(injection_sheet(cohort), tmp_path / "sheet.tsv")
    for injection in cohort.injections:
        write_mzml(cohort.run(injection), tmp_path / f"{injection.name}.mzML")
    panel = save_panel(tmp_path / "panel.onnx")
    flags = (
        "--assay",
        tmp_path / "assay.tsv",
        "--samples",
        tmp_path / "sheet.tsv",
        "--panel",
        panel,
        "--no-dashboard",
    )
    for out, pattern in (("whole", "*.mzML"), ("parts", "000[1-6]*"), ("parts", "*.mzML")):
        runs = sorted(tmp_path.glob(pattern)) if "[" in pattern else [tmp_path / pattern]
        subprocess.run(command("run", *runs, *flags, "--out", tmp_path / out), check=True)
    out = tmp_path / "whole"
    assert tables(tmp_path / "parts") == tables(out)
    samples = [each for each in cohort.injections if each.kind == "sample"]
    logits = [np.log2(np.divide(*cohort.prepared_amounts(each)[:2])) for each in samples]
    scores = read_tsv(out / "scores.tsv")
    assert scores["sample"].to_list() == [each.name for each in samples]
    for each, logit, (score, reason) in zip(
        samples, logits, scores["score", "reason"].iter_rows(), strict=True
    ):
        assert (
            reason.startswith("failed QC")
            if each.number == 4
            else score == pytest.approx(1 / (1 + np.exp(-logit)), abs=0.03)
        )
    assert main(["panel", "score", panel, str(out), "-o", str(tmp_path / "again.tsv")]) == 0
    assert read_tsv(tmp_path / "again.tsv")["call"].equals(scores["call"])
    assert set(read_tsv(out / "injections.tsv")["method_version"]) == {1}
    assert len(read_tsv(out / samples[0].name / "peaks.tsv")) == len(ASSAY)
    assert (
        json.loads((out / cohort.injections[3].name / "summary.json").read_text())["injection"]["call"]
        == "no call"
    )
    assert (out / samples[0].name / "report.html").read_text().count("<svg") == len(ASSAY) // 6
