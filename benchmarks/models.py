"""The figures of docs/benchmarks/models.md: python benchmarks/models.py [PART ...]

`response` trains a model for each set that it leaves out, and an ESP forest: about 30 minutes. The other
parts take the shipped models. MS2PIP_PYTHON names a Python that has ms2pip==4.1.0.
"""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from figures import DATA, HUMAN_FASTA, Cost, command, figure, run_parts
from joblib import Parallel, delayed

from mzpilot.errors import UserError
from mzpilot.formats.fasta import read_fasta
from mzpilot.models import evaluation
from mzpilot.models.charge import ChargeModel
from mzpilot.models.fragments import FragmentModel
from mzpilot.models.measurements import PICKS, PRECURSOR, Measured, ResponseSet, parse_peptides, precursors
from mzpilot.models.response import ResponseModel, alkylated, tryptic_candidates
from mzpilot.models.retention import RetentionModel, match_scale
from mzpilot.models.runtime import SHIPPED, ModelFile
from mzpilot.models.training.esp_forest import esp_labels, fit_esp
from mzpilot.models.training.examples import Listing
from mzpilot.models.training.export import AGREEMENT_SCORE
from mzpilot.models.training.fit import Training, fit_response
from mzpilot.workflows.training.lab_models import MODELS
from mzpilot.workflows.training.public_data import (
    FRAGMENT_SETS,
    RESPONSE_SETS,
    RETENTION_SETS,
    PublicData,
    split,
)
from mzpilot.workflows.training.rebuild import fragment_test_side, mark_charge, mark_fragments, mark_retention

PUBLIC = PublicData(DATA)
MS2PIP_PYTHON = os.environ.get("MS2PIP_PYTHON")
ESP_SET = "yeast_cptac6"


def show(name: str, scores: Mapping[str, float]) -> None:
    print(f"{name}: " + ", ".join(f"{key} {value:.5g}" for key, value in scores.items()), flush=True)


def target(name: str, value: float, *, at_least: float = -np.inf, at_most: float = np.inf) -> None:
    bound = f"at least {at_least:.4g}" if at_least > -np.inf else f"at most {at_most:.4g}"
    figure(name, bound, f"{value:.4g}", is_met=at_least <= value <= at_most)


def show_picks(name: str, picks: Mapping[str, pl.DataFrame]) -> dict[str, float]:
    columns = {method: evaluation.pick_scores(table) for method, table in picks.items()}
    columns["random"] = evaluation.random_scores(picks["default"])
    cells = [
        f"{method} {s['PS>=1 %']:.1f} / {s['PS>=2 %']:.1f} / {s['Ts a protein']:.3f}"
        for method, s in columns.items()
    ]
    hits, p = picks["default"]["hits"].to_numpy(), columns["default"]["permutation p"]
    error = hits.std() / len(hits) ** 0.5
    print(f"{name}, {len(hits)} proteins: {'; '.join(cells)}; SE {error:.3f}, p {p:.4f}", flush=True)
    return columns["default"]


def picks_of(model: ResponseModel, data: ResponseSet, wanted: pl.Expr | None = None) -> pl.DataFrame:
    return evaluation.correct_picks(data.table, model.score(data.proteome, data.peptides), wanted)


def cptac_assays() -> ResponseSet:
    """Human proteins with six or more candidates, where those with an assay have an intensity of 1."""
    portal = PUBLIC.table("peptides/assays", "cptac_assay_portal")
    is_plain = pl.col("modification").str.contains(r"(?i)^(unmodified|(carbamidomethyl[^;,]*[;, ]*)+)$")
    assays = portal.table.filter(pl.col("species").str.contains("Human"), is_plain)
    matched = ResponseSet.match(
        Measured(portal.source, assays.select("peptide", intensity=1)), PUBLIC.candidates("human")
    )
    return matched.where(pl.len().over("protein") > PICKS)


def train_without(held_out: ResponseSet, sets: list[ResponseSet], listings: list[Listing]) -> bytes:
    rest = (data.apart_from([held_out]) for data in sets)
    listed = [replace(each, data=each.data.apart_from([held_out])) for each in listings]
    return fit_response([data for data in rest if len(data.table)], Training(), listed).file.content


def response(_: Path) -> None:
    sets = {name: PUBLIC.response(name) for name in RESPONSE_SETS}
    esp = fit_esp([sets[ESP_SET]], trees=200)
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

    listings, assays = PUBLIC.listings(), cptac_assays()
    left_out = {name: data for name, data in sets.items() if name != ESP_SET} | {"CPTAC": assays}
    jobs = (delayed(train_without)(data, list(sets.values()), listings) for data in left_out.values())
    files = zip(left_out, Parallel(n_jobs=2)(jobs), strict=True)
    without = {name: ResponseModel(ModelFile(content, name)) for name, content in files}

    print("PS>=1 % / PS>=2 % / Ts a protein")
    pooled: dict[str, list[pl.DataFrame]] = {"default": [], "ESP": []}
    areas: dict[str, list[float]] = {"default": [], "ESP": []}
    for name, data in sets.items():
        if name == ESP_SET:
            continue
        test = evaluation.testable(data).apart_from([esp_proteins])
        for method, model in {"default": without[name], "ESP": esp}.items():
            scores = model.score(test.proteome, test.peptides)
            pooled[method].append(evaluation.correct_picks(test.table, scores))
            areas[method].append(evaluation.response_marks(test.table, scores).scores["AUC"])
        show_picks(name, {method: tables[-1] for method, tables in pooled.items()})
    scores = show_picks("pooled", {method: pl.concat(tables) for method, tables in pooled.items()})
    show("mean AUC", {method: float(np.mean(values)) for method, values in areas.items()})
    target("pooled Ts a protein", scores["Ts a protein"], at_least=2.85)
    target("pooled PS>=2 %", scores["PS>=2 %"], at_least=88)

    test, is_assay = assays.apart_from([esp_proteins]), pl.col("intensity") > 0
    scores = show_picks(
        "CPTAC", {"default": picks_of(without["CPTAC"], test, is_assay), "ESP": picks_of(esp, test, is_assay)}
    )
    target("CPTAC assay peptides a protein", scores["Ts a protein"], at_least=1.2)


def ms2pip_ions(folder: Path, listed: pl.DataFrame) -> pl.DataFrame | None:
    """MS2PIP's predictions. Its command is timed beside ours, on the same file."""
    if not MS2PIP_PYTHON:
        print("MS2PIP was not run: set MS2PIP_PYTHON.")
        return None
    source, out = folder / "in.tsv", folder / "out.tsv"
    listed.write_csv(source, separator="\t")
    ours = Cost.of(command("predict", "fragments", source, "-o", out))
    theirs = Cost.of([MS2PIP_PYTHON, Path(__file__).with_name("models_ms2pip.py"), source, out])
    print(f"{len(listed):,} precursors from a cold command: {ours}; MS2PIP {theirs}")
    return pl.read_csv(out, separator="\t")


def fragments(folder: Path) -> None:
    model = FragmentModel.load()
    names = (*FRAGMENT_SETS, "spyogenes_swath_qtof")
    tests = {name: fragment_test_side(PUBLIC.fragments(name)) for name in names}
    usual = pl.col("charge").is_in([2, 3])
    tests["peakview_qtof"] = PUBLIC.fragments("peakview_qtof").where(usual)
    monitored = PUBLIC.fragments("srm_triple_quad").where(usual & evaluation.competes())
    tests["srm_triple_quad"] = monitored.where(pl.len().over(PRECURSOR) >= 6)
    listed = precursors(pl.concat([test.table.select(PRECURSOR) for test in tests.values()]))
    peer = ms2pip_ions(folder, listed)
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


def retention(_: Path) -> None:
    model = RetentionModel.load()
    scores = mark_retention(model, PUBLIC.retention(RETENTION_SETS[0])).scores
    show(RETENTION_SETS[0], scores)
    target("median error, % of span", scores["median error % of span"], at_most=1.5)
    target("R2", scores["R2"], at_least=0.98)
    for name in RETENTION_SETS[1:]:
        measured = PUBLIC.retention(name)
        known, test = (side.table for side in split(measured))
        known_irt, test_irt = (model.predict(parse_peptides(side["peptide"])) for side in (known, test))
        predicted = match_scale(test_irt, known_irt, known["rt"].to_numpy())
        span = evaluation.span(measured.table["rt"].to_numpy())
        show(
            f"{name}, calibrated on its training side",
            evaluation.retention_marks(test["rt"].to_numpy(), predicted, span).scores,
        )


def charge(_: Path) -> None:
    model, (library, *others) = ChargeModel.load(), PUBLIC.charges()
    scores = mark_charge(model, library).scores
    show(library.source.name, scores)
    target("accuracy %", scores["accuracy %"], at_least=96)
    for measured in others:
        show(f"{measured.source.name}, 2+ to 4+", mark_charge(model, measured, 4).scores)


def files(_: Path) -> None:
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


def speed(folder: Path) -> None:
    proteome = read_fasta(HUMAN_FASTA)
    albumin = next(at for at, name in enumerate(proteome.names) if "P02768" in name)
    out, one, targets = (folder / name for name in ("out.tsv", "one.fasta", "targets.txt"))
    one.write_text(f">{proteome.headers[albumin]}\n{proteome.sequence(albumin)}\n")
    targets.write_text("P02768\n")
    for name, limit_s, arguments in (
        ("human proteome", 20, [HUMAN_FASTA]),
        ("one protein", 2, [one]),
        ("one protein out of the human proteome", 2, [HUMAN_FASTA, "--targets", targets]),
    ):
        cost = Cost.of(command("predict", "response", "-o", out, "--fasta", *arguments))
        name += f", {len(out.read_text().splitlines()) - 1:,} peptides"
        figure(name, f"under {limit_s} s and 1 GB", cost, is_met=cost.wall_s < limit_s and cost.gigabytes < 1)
    peptides = alkylated(tryptic_candidates(proteome).take(slice(20_000)).sequences(proteome.residues))
    for kind in ("retention", "charge", "fragments"):
        started_s = time.process_time()
        model = MODELS[kind].load()
        loaded_s = time.process_time()
        model.predict(peptides, *([[2] * len(peptides)] if kind == "fragments" else []))
        rate = len(peptides) / (time.process_time() - loaded_s)
        print(f"{kind}: loads in {1000 * (loaded_s - started_s):.0f} ms, {rate:,.0f} peptides a CPU second")


if __name__ == "__main__":
    run_parts(fragments, retention, charge, files, speed, response)
