"""`simulate` and `grade`: data with known answers, and any engine's marks on it."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from mzpilot.cli.terminal import note, progress, say
from mzpilot.domain.text import counted

Out = Annotated[Path, Parameter(name=["--out", "-o"])]
Levels = Annotated[tuple[str, ...], Parameter(consume_multiple=True)]


def register(app: App) -> None:
    simulate = App(name="simulate", help="Make spectra, whole runs or cohorts with known answers.")
    for command in (spectra, run, cohort):
        simulate.command(command)
    app.command(simulate)
    app.command(grade)


def spectra(
    *,
    out: Out,
    seed: int = 0,
    grid: bool = False,
    count: int = 1000,
    format: Annotated[tuple[Literal["ms2", "mgf", "mzml"], ...], Parameter(consume_multiple=True)] = ("ms2",),
    fasta: Path | None = None,
    proteins: int = 1000,
    length: Levels = (),
    modifications: Levels = (),
    coverage: Levels = (),
    sound: Levels = (),
    companions: Levels = (),
    noise: Levels = (),
    noise_shape: Literal["gaussian", "uniform"] = "gaussian",
    processes: int | None = None,
) -> None:
    """MS2 spectra under six factors, with their truth and the FASTA to search.

    A factor takes one or more numbers or ranges. One that is not given takes its first usual level, or all
    of them with --grid.

    Parameters
    ----------
    out
        The folder to write.
    seed
        The same seed gives the same bytes.
    grid
        All 324 conditions, which take 3.5 GB as MS2.
    count
        Spectra for each condition.
    format
        One or more kinds of file.
    fasta
        Take the peptides from these proteins.
    proteins
        How many proteins to generate without a FASTA.
    length
        Residues in each peptide. Usually 7-14 and 31-50.
    modifications
        Variable modifications on each peptide. Usually 0 and 2.
    coverage
        Percent of the b and y ions present. Usually 70-100, 30-70 and 10-30.
    sound
        Percent of the peaks that are b or y ions. Usually 7-10, 3-6 and 1-3.
    companions
        Percent of their isotopes and losses present. Usually 70-100, 30-70 and 10-30.
    noise
        Height of noise peaks, in percent of b and y. Usually 30-35, 30-90 and 30-160.
    noise_shape
        How noise is spread over m/z.
    processes
        How many to start; by default one for each core, up to 8.
    """
    from mzpilot.simulation.grid import conditions
    from mzpilot.workflows.simulate.spectra import SpectraJob, write_spectra

    levels = {
        "length": length,
        "modifications": modifications,
        "coverage": coverage,
        "sound": sound,
        "companions": companions,
        "noise": noise,
    }
    chosen = conditions(levels, grid=grid)
    job = SpectraJob(out, seed, count, format, noise_shape, fasta, proteins)
    with progress("Simulating spectra") as advance:
        write_spectra(job, chosen, processes, advance)
    say(
        f"Wrote {len(chosen)} x {counted(count, 'simulated spectrum', 'simulated spectra')} with "
        f"truth to {out}"
    )
    say(job.next_steps(chosen[0]))


def run(
    *,
    out: Annotated[Path | None, Parameter(name=["--out", "-o"])] = None,
    to: str | None = None,
    speed: str = "1",
    seed: int = 0,
    mode: Literal["ft-ms2", "sps-ms3", "faims", "label-free", "prm", "mrm"] | None = None,
    tags: str | None = None,
    minutes: float | None = None,
    fault: tuple[str, ...] = (),
    fasta: Path | None = None,
    assay: Path | None = None,
    lot: Path | None = None,
    proteins: int | None = None,
    conditions: str | None = None,
    loading: str | None = None,
    changed_share: float | None = None,
    absent_share: float | None = None,
    foreign_share: float | None = None,
    biological_cv: float | None = None,
    load: float | None = None,
    plex: int | None = None,
    fraction: int | None = None,
    fractions: int | None = None,
    injection: int | None = None,
    top_n: int | None = None,
    exclusion_s: float | None = None,
    isolation_width: float | None = None,
    agc_target: float | None = None,
    max_injection_ms: float | None = None,
    resolution: float | None = None,
    faims_cvs: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    mass_offset_ppm: float | None = None,
) -> None:
    """A whole LC-MS run, as mzML or live to a daemon, with the truth of each scan, protein and fault.

    Parameters
    ----------
    out
        An mzML file or a folder. The FASTA, sheets and truth go beside it.
    to
        Send the run to the daemon at this address instead of writing mzML.
    speed
        With --to: times true speed, or max.
    seed
        Runs with one seed share their proteins and fold changes.
    mode
        The kind of acquisition; by default ft-ms2, or mrm with an assay.
    tags
        The kit; by default tmt10.
    minutes
        The length of the run; by default 30, or the length of the assay's schedule.
    fault
        Such as spray-loss,onset=4,end=5 or weak-channel,target=128C,size=0.2; repeat for more. Kinds:
        spray-loss, mass-drift, retention-drift, weak-channel, empty-channel, swapped-channels,
        incomplete-labelling, coalescence, interference, lost-scans.
    fasta
        Take the sample's proteins from this file.
    assay
        The transitions of a prm or mrm run; by default an assay is made up.
    lot
        The impurities of a lot of tags; by default those that isotopes would give.
    proteins
        Proteins in the sample; by default 40 for each minute, or 20 in a targeted run.
    conditions
        One for each channel, with commas; empty and bridge are special. By default half control, half
        treated.
    loading
        The amount in each channel, with commas; by default 1.
    changed_share
        The share of the proteins that change; by default 0.1.
    absent_share
        The share of the proteins that the reference condition lacks; by default 0.
    foreign_share
        The share of the proteins that the FASTA lacks; by default 0.25.
    biological_cv
        The variation between replicates; by default 0.1.
    load
        Scales all that is injected.
    plex
        Another number gives new biological replicates.
    fraction
        Which of the fractions, from 1.
    fractions
        Into how many the peptides are split.
    injection
        Another number changes only the noise.
    top_n
        Precursors for each survey scan; by default 15.
    exclusion_s
        For how long a precursor is not chosen again; by default 30.
    isolation_width
        The full width in m/z; by default 0.7 with tags, 1.6 without, 1.4 in prm.
    agc_target
        Charges, for the quantifying scan.
    max_injection_ms
        The fill limit of the quantifying scan.
    resolution
        The resolution of the quantifying scan, at m/z 200; by default enough for the kit.
    faims_cvs
        Volts, with commas; adds FAIMS to any data-dependent mode.
    mass_offset_ppm
        A calibration error throughout the run.
    """
    from mzpilot.workflows.simulate.run import deliver_run, prepare_run, split_list, split_numbers

    settings = {
        "seed": seed,
        "mode": mode,
        "kit": tags and tags.lower(),
        "duration_min": minutes,
        "n_proteins": proteins,
        "conditions": split_list(conditions),
        "loading": split_numbers(loading, "--loading"),
        "changed_share": changed_share,
        "absent_share": absent_share,
        "foreign_share": foreign_share,
        "biological_cv": biological_cv,
        "load": load,
        "plex": plex,
        "fraction": fraction,
        "n_fractions": fractions,
        "injection": injection,
        "top_n": top_n,
        "exclusion_s": exclusion_s,
        "isolation_width_mz": isolation_width,
        "agc_target": agc_target,
        "max_injection_ms": max_injection_ms,
        "resolution": resolution,
        "faims_cvs": split_numbers(faims_cvs, "--faims-cvs"),
        "mass_offset_ppm": mass_offset_ppm,
    }
    simulated = prepare_run(settings, fault, fasta, assay, lot)
    with progress("Acquiring") as advance:
        done = deliver_run(simulated, out, to, speed, (fasta, assay, lot), advance, lambda: _waiting(to))
    say(done)


def cohort(
    *,
    out: Out,
    to: str | None = None,
    seed: int = 0,
    series: int | None = None,
    cases: int | None = None,
    controls: int | None = None,
    assay: Path | None = None,
    proteins: int | None = None,
    panel_size: int | None = None,
    stable: int | None = None,
    log2_effect: float | None = None,
    batch_size: int | None = None,
    batch_log2_sd: float | None = None,
    pool_every: int | None = None,
    carry_over: float | None = None,
    drift_min: float | None = None,
    minutes: float | None = None,
    fault: tuple[str, ...] = (),
) -> None:
    """MRM injections of cases, controls, pools and blanks, with a planted panel, batches and column drift.

    Parameters
    ----------
    out
        The folder to write.
    to
        Send the injections, flat out, to the daemon at this address instead of writing mzML.
    seed
        Cohorts with one seed share their proteins and panel.
    series
        Another number gives new subjects, as for a validation cohort.
    cases
        How many subjects are cases; by default 40.
    controls
        How many subjects are controls; by default 40.
    assay
        The transitions; by default an assay is made up.
    proteins
        Proteins in a made-up assay; by default 30.
    panel_size
        Proteins that differ in cases; by default 5.
    stable
        Proteins that hardly vary; by default 4.
    log2_effect
        The change of each panel protein, alternately up and down; by default 0.6.
    batch_size
        Subjects in a batch; by default 24.
    batch_log2_sd
        The batch effect on each protein; by default 0.2.
    pool_every
        Subjects between pooled standards; by default 8. 0 for none.
    carry_over
        The share of an injection that the next one shows; by default 0.002.
    drift_min
        How much later peptides elute by the last injection; by default 0.8.
    minutes
        The length of each injection; by default 20, or the length of the assay's schedule.
    fault
        An injection's number and a fault, such as 12:spray-loss,onset=5; repeat for more.
    """
    from mzpilot.workflows.simulate.cohort import deliver_cohort, prepare_cohort

    settings = {
        "seed": seed,
        "series": series,
        "n_cases": cases,
        "n_controls": controls,
        "n_proteins": proteins,
        "panel_size": panel_size,
        "n_stable": stable,
        "log2_effect": log2_effect,
        "batch_size": batch_size,
        "batch_log2_sd": batch_log2_sd,
        "pool_every": pool_every,
        "carry_over": carry_over,
        "drift_min": drift_min,
        "duration_min": minutes,
    }
    simulated = prepare_cohort(settings, fault, assay)
    with progress("Injecting") as advance:
        done = deliver_cohort(simulated, out, to, assay, advance, lambda: _waiting(to))
    say(done)


def _waiting(address: str | None) -> None:
    note(f"Waiting for a daemon at {address}. Start one with `mzpilot serve`.")


def grade(
    *results: Path,
    truth: Path,
    out: Annotated[Path | None, Parameter(name=["--out", "-o"])] = None,
    fdr: float = 0.01,
) -> None:
    """Mark a search or de novo engine's results against the truth of simulated spectra.

    Parameters
    ----------
    results
        Tables of mzpilot, Comet, Sage, Tide or Percolator, mzTab files, or folders of them.
    truth
        A .truth.tsv file, or the folder that holds them.
    out
        A folder for grades.tsv and grades.html, or the name of either; by default the current folder.
    fdr
        The nominal false discovery rate at which matches are accepted.
    """
    from mzpilot.workflows.simulate.grade import grade_files, write_grades

    with progress("Grading") as advance:
        grades = grade_files(results, truth, fdr, advance)
        table, page = write_grades(grades, out or Path())
    say("\n".join([*grades.verdict(), f"By condition: {table} and {page}"]))
