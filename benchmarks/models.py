"""The figures of docs/models.md: python benchmarks/models.py [PART ...] [--ms2pip PYTHON]

`response` trains a model for each set that it leaves out, and an ESP forest. The other parts take the
shipped models. MS2PIP needs an environment of its own, with ms2pip==4.1.0.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from mzpilot.errors import UserError
from mzpilot.formats.fasta import read_fasta
from mzpilot.models import evaluation
from mzpilot.models.charge import ChargeModel
from mzpilot.models.fragments import FragmentModel
from mzpilot.models.measurements import PICKS, PRECURSOR, Measured, ResponseSet, parse_peptides, precursors
from mzpilot.models.response import ResponseModel
from mzpilot.models.retention import RetentionModel, match_scale
from mzpilot.models.runtime import SHIPPED, ModelFile
from mzpilot.models.training.esp_forest import esp_labels, fit_esp
from mzpilot.models.training.export import AGREEMENT_SCORE
from mzpilot.models.training.fit import Training, fit_response
from mzpilot.workflows.lab_models import MODELS
from mzpilot.workflows.public_data import FRAGMENT_SETS, RESPONSE_SETS, RETENTION_SETS, PublicData, split
from mzpilot.workflows.rebuild_models import fragment_test_side, mark_charge, mark_fragments, mark_retention

DATA = Path(os.environ.get("MZPILOT_DATA", Path(__file__).parents[2] / "shared" / "data"))
ESP_SET = "yeast_cptac6"


def show(name: str, scores: Mapping[str, float]) -> None:
    print(f"{name}: " + ", ".join(f"{key} {value:.5g}" for key, value in scores.items()), flush=True)


def target(name: str, value: float, *, at_least: float = -np.inf, at_most: float = np.inf) -> None:
    bound = f"at least {at_least:.4g}" if at_least > -np.inf else f"at most {at_most:.4g}"
    print(
        f"{'MET   ' if at_least <= value <= at_most else 'MISSED'} {name}: {value:.4g} ({bound})", flush=True
    )


def show_picks(name: str, picks: Mapping[str, pl.DataFrame]) -> dict[str, float]:
    columns = {method: evaluation.pick_scores(table) for method, table in picks.items()}
    columns["random"] = evaluation.random_scores(picks["default"])
    cells = [
        f"{method} {s['PS>=1 %']:.1f} / {s['PS>=2 %']:.1f} / {s['Ts a protein']:.3f}"
        for method, s in columns.items()
    ]
    hits, p = picks["default"]["hits"].to_numpy(), columns["default"]["permutation p"]
    print(
        f"{name}, {len(hits)} proteins: {'; '.join(cells)}; SE {hits.std() / len(hits) ** 0.5:.3f}, p {p:.4f}",
        flush=True,
    )
    return columns["default"]


def picks_of(model: ResponseModel, data: ResponseSet, wanted: pl.Expr | None = None) -> pl.DataFrame:
    return evaluation.correct_picks(data.table, model.score(data.proteome, data.peptides), wanted)


def cptac_assays(public: PublicData) -> ResponseSet:
    """Human proteins with six or more candidates, where those with an assay have an intensity of 1."""
    portal = public.table("peptides/assays", "cptac_assay_portal")
    is_plain = pl.col("modification").str.contains(r"(?i)^(unmodified|(carbamidomethyl[^;,]*[;, ]*)+)$")
    assays = portal.table.filter(pl.col("species").str.contains("Human"), is_plain)
    matched = ResponseSet.match(
        Measured(portal.source, assays.select("peptide", intensity=1)), public.candidates("human")
    )
    return matched.where(pl.len().over("protein") > PICKS)


def response(public: PublicData, _: argparse.Namespace) -> None:
    sets = {name: public.response(name) for name in RESPONSE_SETS}
    esp = fit_esp([sets[ESP_SET]])
    esp_proteins = sets[ESP_SET].where(
        pl.col("protein").is_in(esp_labels(sets[ESP_SET])["protein"].implode())
    )
    show(
        f"ESP, from {len(esp_proteins.sizes)} proteins",
        {
            **esp.card.scores,
            "no call from": float(esp.card.settings["low up to"]),
            "to": float(esp.card.settings["high from"]),
        },
    )
    print("Its first properties:", "; ".join(list(esp.card.importance)[:5]))

    def without(held_out: ResponseSet) -> ResponseModel:
        rest = [data.apart_from([held_out]) for data in sets.values() if data is not held_out]
        return fit_response([data for data in rest if len(data.table)], Training())

    print("PS>=1 % / PS>=2 % / Ts a protein")
    pooled: dict[str, list[pl.DataFrame]] = {"default": [], "ESP": []}
    areas: dict[str, list[float]] = {"default": [], "ESP": []}
    for name, data in sets.items():
        if name == ESP_SET:
            continue
        test = evaluation.testable(data).apart_from([esp_proteins])
        for method, model in {"default": without(data), "ESP": esp}.items():
            scores = model.score(test.proteome, test.peptides)
            pooled[method].append(evaluation.correct_picks(test.table, scores))
            areas[method].append(evaluation.response_marks(test.table, scores).scores["AUC"])
        show_picks(name, {method: tables[-1] for method, tables in pooled.items()})
    scores = show_picks("pooled", {method: pl.concat(tables) for method, tables in pooled.items()})
    show("mean AUC", {method: float(np.mean(values)) for method, values in areas.items()})
    target("pooled Ts a protein", scores["Ts a protein"], at_least=2.85)
    target("pooled PS>=2 %", scores["PS>=2 %"], at_least=88)

    assays = cptac_assays(public)
    test, is_assay = assays.apart_from([esp_proteins]), pl.col("intensity") > 0
    scores = show_picks(
        "CPTAC", {"default": picks_of(without(assays), test, is_assay), "ESP": picks_of(esp, test, is_assay)}
    )
    target("CPTAC assay peptides a protein", scores["Ts a protein"], at_least=1.2)


def ms2pip_ions(python: Path, listed: pl.DataFrame) -> pl.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "in.tsv"), Path(folder, "out.tsv")
        listed.write_csv(source, separator="\t")
        script = Path(__file__).with_name("models_ms2pip.py")
        subprocess.run([python, script, source, out], check=True, capture_output=True)
        return pl.read_csv(out, separator="\t")


def fragments(public: PublicData, options: argparse.Namespace) -> None:
    model = FragmentModel.load()
    names = (*FRAGMENT_SETS, "dilution_dia_hcd", "spyogenes_swath_qtof")
    tests = {name: fragment_test_side(public.fragments(name)) for name in names}
    usual = pl.col("charge").is_in([2, 3])
    tests["peakview_qtof"] = public.fragments("peakview_qtof").where(usual)
    monitored = public.fragments("srm_triple_quad").where(usual & evaluation.competes())
    tests["srm_triple_quad"] = monitored.where(pl.len().over(PRECURSOR) >= 6)
    listed = precursors(pl.concat([test.table.select(PRECURSOR) for test in tests.values()]))
    peer = ms2pip_ions(options.ms2pip, listed) if options.ms2pip else None
    if peer is None:
        print("MS2PIP was not run: give --ms2pip.")
    headline = "top three in first three %"
    for name, test in tests.items():
        only = name == "srm_triple_quad"
        ours = mark_fragments(model, test, monitored_only=only)
        show(name, ours.scores)
        if least := {"rpe1_dda_hcd": 76, "spyogenes_swath_qtof": 65}.get(name):
            target(name, ours.scores[headline], at_least=least)
        if peer is not None:
            theirs = evaluation.fragment_marks(test.table, peer, monitored_only=only)
            lead = ours.each - theirs.each
            show("  MS2PIP", {**theirs.scores, "SE of our lead": lead.std() / len(lead) ** 0.5})
            target(f"{name}, lead over MS2PIP", lead.mean(), at_least=0.01)


def retention(public: PublicData, _: argparse.Namespace) -> None:
    model = RetentionModel.load()
    scores = mark_retention(model, public.retention(RETENTION_SETS[0])).scores
    show(RETENTION_SETS[0], scores)
    target("median error, % of span", scores["median error % of span"], at_most=1.5)
    target("R2", scores["R2"], at_least=0.98)
    for name in RETENTION_SETS[1:]:
        measured = public.retention(name)
        known, test = (side.table for side in split(measured))
        known_irt, test_irt = (model.predict(parse_peptides(side["peptide"])) for side in (known, test))
        predicted = match_scale(test_irt, known_irt, known["rt"].to_numpy())
        span = evaluation.span(measured.table["rt"].to_numpy())
        show(
            f"{name}, calibrated on its training side",
            evaluation.retention_marks(test["rt"].to_numpy(), predicted, span).scores,
        )


def charge(public: PublicData, _: argparse.Namespace) -> None:
    model, (library, *others) = ChargeModel.load(), public.charges()
    scores = mark_charge(model, library).scores
    show(library.source.name, scores)
    target("accuracy %", scores["accuracy %"], at_least=96)
    for measured in others:
        show(f"{measured.source.name}, 2+ to 4+", mark_charge(model, measured, 4).scores)


def files(_: PublicData, __: argparse.Namespace) -> None:
    rng = np.random.default_rng(0)
    for kind, model_type in MODELS.items():
        file = model_type.load().file
        target(
            f"{kind}: ONNX against scikit-learn, at export", file.card.scores[AGREEMENT_SCORE], at_most=1e-4
        )
        accepted = 0
        for place in rng.integers(len(file.content), size=100):
            flipped = file.content[:place] + bytes([file.content[place] ^ 1]) + file.content[place + 1 :]
            for content in (flipped, file.content[:place]):
                try:
                    accepted += bool(model_type(ModelFile(content, kind)))
                except UserError:
                    continue
        target(f"{kind}: damaged copies accepted, of 200", accepted, at_most=0)
    target(
        "shipped models, MB", sum(path.stat().st_size for path in SHIPPED.glob("*.onnx")) / 1e6, at_most=20
    )


def run_command(*arguments: str | Path) -> tuple[float, float]:
    """Seconds, and the most memory in GB."""
    started, most = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "mzpilot", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        try:
            most = max(most, process.memory_info().rss)
        except psutil.NoSuchProcess:
            break
        time.sleep(0.01)
    if process.wait():
        raise SystemExit(f"mzpilot {arguments} failed")
    return time.perf_counter() - started, most / 1e9


def speed(public: PublicData, _: argparse.Namespace) -> None:
    human = public.folder / "peptides" / "fasta" / "human.fasta.gz"
    proteome = read_fasta(human)
    albumin = next(at for at, name in enumerate(proteome.names) if "P02768" in name)
    with tempfile.TemporaryDirectory() as folder:
        out, one, targets = (Path(folder, name) for name in ("out.tsv", "one.fasta", "targets.txt"))
        one.write_text(f">{proteome.headers[albumin]}\n{proteome.sequence(albumin)}\n")
        targets.write_text("P02768\n")
        command = "predict", "response", "-o", out, "--fasta"
        seconds, gigabytes = run_command(*command, human)
        print(f"{len(out.read_text().splitlines()) - 1:,} peptides of {len(proteome):,} proteins")
        target("human proteome, s", seconds, at_most=20)
        target("human proteome, GB", gigabytes, at_most=1)
        target("one protein, s", run_command(*command, one)[0], at_most=2)
        target(
            "one protein out of the human proteome, s",
            run_command(*command, human, "--targets", targets)[0],
            at_most=2,
        )


def main() -> None:
    parts = {part.__name__: part for part in (fragments, retention, charge, files, speed, response)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--ms2pip", type=Path, metavar="PYTHON", help="a Python that has MS2PIP")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown part: {', '.join(unknown)}")
    public = PublicData(DATA)
    for name in options.parts or parts:
        print(f"\n== {name}", flush=True)
        parts[name](public, options)


if __name__ == "__main__":
    main()
