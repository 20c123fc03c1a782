"""The tables of docs/benchmarks/scaling.md: python benchmarks/scaling.py [PART ...]

Each job is a command line or a call of the API. It runs in a process of its own, at a terminal, in the
folder of its size. `{n}` is that size, and later jobs read what earlier ones wrote. `#` adds to a name.
"""

import functools
import importlib
import itertools
import os
import re
import shlex
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from daemons import Daemon, free_address
from figures import DATA, Cost, command, run_parts, write_cohort
from panels import paper_sized

from mzpilot.daemon.status import StatusClient
from mzpilot.formats.fasta import read_fasta
from mzpilot.kernels import cache_folder

MOST_SILENCE_S, MOST_GROWTH, MOST_ANSWER_S = 2.0, 10.0, 0.3
FASTAS = [DATA / f"peptides/fasta/{name}.fasta.gz" for name in ("mouse", "yeast", "ecoli", "human")]
MOUSE, SORANGIUM = FASTAS[0], DATA / "runs/dda/bsa_18mix_sorangium.fasta.gz"
SLICE = DATA / "runs/dda/yeast_velos_slice.mzML.gz"
PLACES = {"mouse": MOUSE.as_posix(), "slice": SLICE.as_posix()}
TMT = "--fasta run.fasta --samples run.samples.tsv --lot run.lot.tsv"
SHORT_SEARCH = "--panels 10000 --stability-splits 500 --repeats 1"


def cost_of(job, folder, size=None, **popen):
    text = job.format(n=size, **PLACES)
    if "api." in text:
        return Cost.of([sys.executable, "-c", f"from mzpilot import api\n{text}"], cwd=folder, **popen)
    return Cost.of(command(*shlex.split(text, comments=True)), cwd=folder, **popen)


def name_of(job):
    """The function or the command's first words, and then any comment."""
    named = re.search(r"api\.\w+", job) or re.match(r"--help|([a-z]+( |$))+", job)
    return f"`{named[0].strip()}`{job.partition('#')[2]}"


def marked(text, is_met):
    return text if is_met else f"{text} **missed**"


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*titles):
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def figures_of(name, cost):
    is_prompt = name not in ("`--help`", "`status`") or cost.wall_s <= MOST_ANSWER_S
    return marked(f"{cost.wall_s:.2f} / {cost.cpu_s:.2f} / {cost.gigabytes * 1000:,.0f}", is_prompt)


def silence_of(name, *costs):
    """A library prints nothing, and a daemon that has started speaks only when something happens."""
    if "api." in name:
        return ""
    waits_s = []
    for cost in costs:
        starting = itertools.takewhile(lambda piece: "Listening on" not in piece, cost.pieces)
        waits_s += cost.silences_s[: len(list(starting)) + 1]
    return marked(f"{max(waits_s):.1f}", max(waits_s) <= MOST_SILENCE_S)


def growth_of(usual, large):
    growth = large.cpu_s / usual.cpu_s, large.gigabytes / usual.gigabytes
    return marked("{:.1f} / {:.1f}".format(*growth), max(growth) <= MOST_GROWTH)


def sweep(folder, unit, sizes, *jobs, prepare=lambda folder, size: None):
    """Time each job at each size. A job may also be a function that times several together."""
    heading(unit, *(f"{size:,}" for size in sizes), "Growth", "Silence")
    places = [(folder / str(size), size) for size in sizes]
    for place, size in places:
        place.mkdir(exist_ok=True)
        prepare(place, size)
    for job in jobs:
        found = [job(*place) if callable(job) else {name_of(job): cost_of(job, *place)} for place in places]
        for name in found[0]:
            costs = [each[name] for each in found]
            row(
                name,
                *(figures_of(name, cost) for cost in costs),
                growth_of(*costs[1:]),
                silence_of(name, *costs),
            )


def public_table(name):
    return pl.read_csv(DATA / f"{name}.tsv.gz", separator="\t", infer_schema=False)


def daemon_session(folder, size):
    """A daemon from its start to its stop, with one run played flat out, and all its clients."""
    to, timed = free_address(), functools.partial(cost_of, folder=folder)
    with ThreadPoolExecutor() as pool, StatusClient(to) as client:
        serving = pool.submit(timed, f"serve {TMT} --out served --listen {to}")
        while not (client.ask(0.2) or (serving.done() and serving.result())):
            pass
        watching = pool.submit(timed, f"watch --to {to}")
        try:
            jobs = f"play run.mzML --speed max --to {to}", f"status --to {to}", f"api.status('{to}')"
            costs = {name_of(job): timed(job) for job in jobs}
        finally:
            stopping = timed(f"stop --to {to}")
    return {"`serve`": serving.result(), "`watch`": watching.result(), **costs, "`stop`": stopping}


def sending(folder, size):
    with Daemon(folder / "sent") as daemon:
        daemon.wait_for()
        job = f"api.send_run('run', api.read_spectra('run.mzML'), to='{daemon.address}')"
        return {name_of(job): cost_of(job, folder)}


def runs(folder):
    sweep(
        folder, "Minutes of a TMT10 run", (2, 12, 120),
        "simulate run --minutes {n} --seed 71 -o run.mzML",
        "for scan in api.simulate_run(duration_min={n}, seed=71): pass",
        "for scan in api.read_spectra('run.mzML'): pass",
        "search run.mzML --fasta run.fasta -o psms.tsv",
        "api.search('run.mzML', fasta='run.fasta')",
        f"run run.mzML {TMT} --instrument altis --out results",
        daemon_session,
        sending,
    )  # fmt: skip


def spectra(folder):
    name = "len7-14_mod0_cov70-100_pos7-10_comp70-100_noise30-35"
    sweep(
        folder, "Spectra", (200, 2000, 20_000),
        "simulate spectra --count {n} --seed 72 -o made",
        f"search made/{name}.ms2 --fasta made/proteins.fasta -o {name}.tsv # on an MS2 file",
        f"grade {name}.tsv --truth made",
        "import numpy\nmz = numpy.linspace(100, 2000, 500)\n"
        "for at in range({n}): api.make_scan(mz, mz, native_id=str(at), ms_level=2)",
    )  # fmt: skip


def psms(folder):
    def prepare(folder, size):
        """Copies of a real table, which make up a proteome of about 9,000."""
        table = public_table("tmt-truth/yeast_boundary_tmt10.psms").filter(plex="ramp_up").drop("plex")
        copies = (
            table.with_columns(pl.col("protein") + f"-{at % 4}") for at in range(size // len(table) + 1)
        )
        pl.concat(copies).head(size).write_csv(folder / "psms.tsv", separator="\t")

    jobs = "quantify psms.tsv -o proteins.tsv", "api.quantify('psms.tsv')"
    sweep(folder, "PSMs of 10 channels", (5000, 50_000, 500_000), *jobs, prepare=prepare)


def write_proteins(path, fastas, count=None):
    proteins = (
        f">{header}\n{proteome.sequence(at)}\n"
        for proteome in map(read_fasta, fastas)
        for at, header in enumerate(proteome.headers)
    )
    path.write_text("".join(itertools.islice(proteins, count)))


def proteomes(folder):
    sweep(
        folder, "Proteins in a FASTA file", (500, 5000, 50_000),
        "api.read_fasta('proteins.fasta')",
        "search '{slice}' --fasta proteins.fasta -o psms.tsv # of a short run",
        "predict response --fasta proteins.fasta -o ranked.tsv",
        "api.predict_response('proteins.fasta')",
        "classify --fasta proteins.fasta -o classes.tsv",
        "api.classify_fasta('proteins.fasta')",
        prepare=lambda folder, size: write_proteins(folder / "proteins.fasta", [*FASTAS, SORANGIUM], size),
    )  # fmt: skip


def masses(folder):
    def prepare(folder, size):
        np.savetxt(
            folder / "peaks.txt", np.random.default_rng(73).integers(500, 4000, size) * 1.000495, "%.4f"
        )

    jobs = (
        "classify --masses trypsin=peaks.txt -o class.tsv",
        "api.classify_masses(dict(trypsin='peaks.txt'))",
    )
    sweep(folder, "Masses in a peak list", (20, 200, 2000), *jobs, prepare=prepare)


def peptides(folder):
    def prepare(folder, size):
        table = public_table("retention/panhuman_irt").sample(size, seed=74)
        table.select("peptide", charge=2).write_csv(folder / "peptides.tsv", separator="\t")

    kinds = "fragments", "retention", "charge"
    jobs = "predict {} peptides.tsv -o out.tsv", "api.predict_{}('peptides.tsv')"
    jobs = [job.format(kind) for kind in kinds for job in jobs]
    sweep(folder, "Peptides", (500, 5000, 50_000), *jobs, prepare=prepare)


def training(folder):
    def prepare(folder, size):
        studies = "mouse_vilallongue2022", "hye_swath_navarro2016", "ecoli_ropers2021", "mouse_habowski2020"
        seen = [public_table(f"peptides/response/{name}") for name in (*studies, "human_pnnl")]
        tables = {
            "seen": pl.concat(seen, how="diagonal").select(
                "peptide", "intensity", pl.col("charge").fill_null("2")
            ),
            "fragments": public_table("libraries/rpe1_dia_hcd"),
            "retention": public_table("retention/panhuman_irt").sample(size, seed=75),
        }
        for name, table in tables.items():
            table.head(size).write_csv(folder / f"{name}.tsv", separator="\t")

    write_proteins(folder / "all.fasta", FASTAS)
    data = "response seen.tsv --fasta ../all.fasta", "fragments fragments.tsv"
    data += "retention retention.tsv", "charge seen.tsv"
    jobs = [job.format(each) for each in data for job in ("train {} -o own.onnx", "evaluate {} -o page.html")]
    sweep(folder, "Rows of measurements", (1000, 10_000, 100_000), *jobs, prepare=prepare)


def classes(folder):
    def prepare(folder, size):
        table = public_table("protein-classes/membrane_soluble").sample(size, seed=76)
        table.select("label", "sequence").write_csv(folder / "labelled.tsv", separator="\t")

    jobs = "train class labelled.tsv -o own.onnx", "evaluate class labelled.tsv --task membrane"
    sweep(folder, "Labelled proteins", (100, 200, 2000), *jobs, prepare=prepare)


def assays(folder):
    def prepare(folder, size):
        names = np.random.default_rng(77).choice(read_fasta(MOUSE).names, size, replace=False)
        (folder / "targets.txt").write_text("\n".join(names))

    sweep(
        folder, "Target proteins", (10, 100, 1000),
        "design --fasta '{mouse}' --targets targets.txt --heavy -o assay.tsv",
        "api.design(fasta='{mouse}', targets='targets.txt', heavy=True)",
        "export assay.tsv --instrument sciex -o sciex.csv",
        "api.export('assay.tsv', instrument='sciex', out='sciex.csv')",
        prepare=prepare,
    )  # fmt: skip


def cohorts(folder):
    sweep(
        folder, "Cases in an MRM cohort, and as many controls", (2, 15, 150),
        "simulate cohort --cases {n} --controls {n} --proteins 12 --seed 78 -o made",
        "made = api.simulate_cohort(n_cases={n}, n_controls={n}, n_proteins=12, seed=78)\n"
        "for injection in made.injections: list(made.run(injection))",
        "run made/runs --assay made/assay.tsv --samples made/samples.tsv --out results",
    )  # fmt: skip


def traces(folder):
    sweep(
        folder, "Proteins in one MRM run", (10, 100, 1000),
        "simulate run --mode mrm --proteins {n} --seed 80 -o run.mzML # of MRM",
        "api.peak_areas('run.mzML', 'run.assay.tsv')",
    )  # fmt: skip


def panels(folder):
    sweep(
        folder, "Samples of 125 proteins", (40, 150, 1500),
        f"panel discover cohort.tsv --case cancer {SHORT_SEARCH} -o panel.onnx",
        "api.discover_panel('cohort.tsv', case='cancer', out='own.onnx', "
        "panels=10000, stability_splits=500, repeats=1)",
        "panel validate panel.onnx cohort.tsv",
        "api.validate_panel('panel.onnx', 'cohort.tsv')",
        "panel score panel.onnx cohort.tsv -o scores.tsv",
        "api.score_panel('panel.onnx', 'cohort.tsv')",
        prepare=lambda folder, size: write_cohort(paper_sized(size), folder / "cohort.tsv"),
    )  # fmt: skip


def sizeless(folder):
    heading("With no size", "Cost", "Silence")
    for job in ("--help", "init", "keys", "panel example -o example.onnx"):
        name, cost = name_of(job), cost_of(job, folder)
        row(name, figures_of(name, cost), silence_of(name, cost))


def compiling(folder):
    """Each command with an empty cache, and then again. Only the first may compile, and it must say so."""
    heading("On a new PC", "First", "Second", "Notices", "Silence")
    cost_of("simulate run --minutes 2 --seed 79 -o run.mzML", folder)
    write_cohort(paper_sized(40), folder / "cohort.tsv")
    jobs = (
        "search run.mzML --fasta run.fasta -o psms.tsv",
        f"run run.mzML {TMT} --instrument altis --out results{{n}}",
        f"run run.mzML {TMT} --no-dashboard --out plain{{n}} # with no dashboard",
        f"panel discover cohort.tsv --case cancer {SHORT_SEARCH} -o panel{{n}}.onnx",
    )
    for number, job in enumerate(jobs):
        name, empty = name_of(job), os.environ | {"MZPILOT_CACHE": str(folder / f"cache{number}")}
        costs = [cost_of(job, folder, repeat, env=empty) for repeat in (1, 2)]
        notices = ["".join(cost.pieces).count("Compiling") for cost in costs]
        said = marked("{}, then {}".format(*notices), notices == [1, 0])
        row(name, *(figures_of(name, cost) for cost in costs), said, silence_of(name, *costs))


if __name__ == "__main__":
    importlib.import_module("mzpilot.workflows.search_file")  # compiles what `panels` has not
    with tempfile.TemporaryDirectory() as cache:  # with those kernels, but no index of any FASTA file
        shutil.copytree(cache_folder() / "kernels", Path(cache, "kernels"))
        os.environ.update(MZPILOT_CACHE=cache, TERM="xterm")
        run_parts(
            compiling, sizeless, runs, spectra, psms, proteomes, masses, peptides, training, classes, assays,
            cohorts, traces, panels,
        )  # fmt: skip
