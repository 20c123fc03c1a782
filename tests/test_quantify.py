"""`mzpilot quantify`, by the values that it writes."""

import numpy as np
import polars as pl
import pytest
from commands import call, read_tsv

from mzpilot.chemistry.kits import KITS
from mzpilot.domain.settings import Settings
from mzpilot.formats.reporter_exports import is_psm_header
from mzpilot.formats.wide_tables import WideTable
from mzpilot.workflows.evidence import evidence_table
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.quantify import Evidence, quantify, write_further_tables

CHANNELS = list(KITS["tmt6"].channels)
HALVES = np.array([0, 0, 0, 1, 1, 1])


def psms(amounts, seed=0, background=0.0, scans=6, ions=3000.0, channels=CHANNELS):
    """`amounts` has a row a protein. `background` is the mean flat share of a scan."""
    rng = np.random.default_rng(seed)
    protein = np.arange(len(amounts)).repeat(scans)
    flat = rng.beta(1.2, 1.2 / background - 1.2, (len(protein), 1)) if background else 0
    shares = (1 - flat) * (amounts / amounts.mean(axis=1, keepdims=True))[protein] + flat
    signal = rng.poisson(shares * ions * rng.lognormal(0, 0.7, (len(protein), 1))) / 3
    peptides = ["".join(rng.choice(list("ADEFGHNQSTVY"), 8)) + "R" for _ in protein]
    table = pl.DataFrame(signal, channels, orient="row")
    return table.with_columns(
        protein=pl.Series([f"P{at}" for at in protein]), peptide=pl.Series(peptides), ssn=signal.sum(axis=1)
    )


def planted(log2_changes, count=150, cv=0.0, seed=0, treated=HALVES):
    """The first proteins change in the treated channels."""
    changes = np.r_[log2_changes, np.zeros(count - len(log2_changes))]
    return 2.0 ** np.outer(changes, treated) * np.random.default_rng(seed).lognormal(
        0, cv, (count, len(treated))
    )


def read(path):
    return read_tsv(path, schema_overrides={"condition": pl.String, "reference": pl.String})


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "halves.csv").write_text(
        "channel,condition\n"
        + "".join(f"{name},{'ab'[half]}\n" for name, half in zip(CHANNELS, HALVES, strict=True))
    )

    def run(table, *flags):
        if isinstance(table, pl.DataFrame):
            table.write_csv("in.tsv", separator="\t")
        assert (
            call(
                "quantify",
                "in.tsv" if isinstance(table, pl.DataFrame) else str(table),
                *flags,
                "-o",
                "out.tsv",
            )
            == 0
        )
        return read("out.tsv")

    return run


def first(table, count, column="log2_fold_change"):
    return (
        table.with_columns(pl.col("protein").str.slice(1).cast(int))
        .filter(pl.col("protein") < count)
        .sort("protein")[column]
        .to_numpy()
    )


def test_background_is_learned_and_taken_off(run):
    truth = np.linspace(1, 3, 40) * np.tile([1, -1], 20)
    table = run(psms(planted(truth), background=0.3), "--samples", "halves.csv")
    error, as_measured = (
        np.median(np.abs(first(table, 40, name) - truth)) for name in ("log2_fold_change", "log2_as_measured")
    )
    assert as_measured > 0.5 and error < 0.4 * as_measured
    assert np.mean((first(table, 40, "lower95") < truth) & (truth < first(table, 40, "upper95"))) >= 0.85
    plain = run("in.tsv", "--samples", "halves.csv", "--as-measured")
    assert plain["log2_fold_change"].to_numpy() == pytest.approx(
        table["log2_as_measured"].to_numpy(), abs=1e-4
    )


def test_clean_scans_are_not_inflated(run):
    truth = np.linspace(0.5, 2.5, 40)
    assert np.median(np.abs(first(run(psms(planted(truth)), "--samples", "halves.csv"), 40) - truth)) < 0.06


def test_biological_scatter_sets_the_intervals(run):
    table = run(psms(planted([], 600, cv=0.25)), "--samples", "halves.csv")
    assert 0.92 <= ((table["lower95"] < 0) & (table["upper95"] > 0)).mean() <= 0.98
    assert 0.74 <= ((table["lower80"] < 0) & (table["upper80"] > 0)).mean() <= 0.87
    assert (table["q_value"] < 0.05).sum() <= 1 and set(table["p_value_basis"]) == {"replicates"}
    assert ((table["p_value"] < 0.05) == (table["lower95"] * table["upper95"] > 0)).all()


def test_one_stray_peptide_does_not_make_a_change(run):
    table = psms(planted([]))
    table[0, CHANNELS[3]], table[0, CHANNELS[4]], table[0, CHANNELS[5]] = (
        8 * table[0, name] for name in CHANNELS[3:]
    )
    changes = run(table, "--samples", "halves.csv")
    assert abs(first(changes, 1)[0]) < 0.1 and first(changes, 1, "q_value")[0] > 0.05


def test_normalising_on_the_majority_on_named_proteins_or_not_at_all(run):
    table = psms(planted([1.0] * 50) * 2.0**-HALVES)
    for flags, changed, rest in (
        ((), 1, 0),
        (("--no-normalize",), 0, -1),
        (("--normalize-to", "p0,P1"), 0, -1),
    ):
        changes = first(run(table, "--samples", "halves.csv", "--as-measured", *flags), 150)
        assert (np.median(changes[:50]), np.median(changes[50:])) == pytest.approx((changed, rest), abs=0.03)


def test_an_absent_protein_is_reported_as_a_bound(run):
    amounts = planted([])
    amounts[0, :3], amounts[1, 3:] = 0, 0
    table = run(psms(amounts), "--samples", "halves.csv")
    assert list(first(table, 3, "bound")) == ["at least", "at most", None]
    assert first(table, 1, "lower95")[0] > 4


def test_without_a_sheet_the_first_filled_channel_is_the_reference(run):
    table = psms(planted([2.0]) * [0, 1, 1, 1, 1, 1])
    assert set(run(table)["reference"]) == {"127N"}
    changes = run(table, "--reference", "131").filter(protein="P0")
    assert dict(changes.select("condition", "log2_fold_change").rows()) == pytest.approx(
        {"127N": -2, "128C": -2, "129N": 0, "130C": 0}, abs=0.25
    )


@pytest.mark.parametrize("model", ["background", "paper"])
def test_a_bridge_links_conditions_that_share_no_plex(run, tmp_path, model):
    truth, bridge = (
        np.r_[np.linspace(-1.5, 1.5, 20), np.zeros(180)],
        np.random.default_rng(1).lognormal(0, 0.1, (200, 1)),
    )
    plexes = [
        psms(
            np.hstack([bridge, planted(level * truth, 200, 0.03, level, np.ones(5))]), seed=level
        ).with_columns(plex=pl.lit(name))
        for level, name in enumerate("AB")
    ]
    rows = [
        f"{plex},{channel},{name if at else 'bridge'}"
        for plex, name in ("Aa", "Bb")
        for at, channel in enumerate(CHANNELS)
    ]
    (tmp_path / "sheet.csv").write_text("\n".join(["plex,channel,condition", *rows]))
    table = run(pl.concat(plexes), "--samples", "sheet.csv", "--model", model)
    assert set(table.select("condition", "reference", "n_psms").rows()) == {("b", "a", 12)}
    assert first(table, 20) == pytest.approx(truth[:20], abs=0.2)
    msstats = read("out.msstats_tmt.tsv")
    assert set(msstats.filter(Condition="Norm").select("Mixture", "Channel").rows()) == {
        ("A", "126"),
        ("B", "126"),
    }
    assert msstats["BioReplicate"].n_unique() == 11 and len(msstats) == 2 * 200 * 6 * 6
    row = plexes[1].row(7, named=True)
    assert msstats.filter(PeptideSequence=row["peptide"], Channel="130C")[
        "Intensity"
    ].item() == pytest.approx(row["130C"])


def test_unlinked_plexes_are_never_compared_or_mixed(run, tmp_path, capsys):
    both = pl.concat(
        [
            psms(planted([sign]), seed=at).with_columns(plex=pl.lit(name))
            for at, (sign, name) in enumerate(((1, "A"), (-1, "B")))
        ]
    )
    changes = run(both).filter(protein="P0", condition="131N")
    assert dict(changes.select("plex", "log2_fold_change").rows()) == pytest.approx(
        {"A": 1, "B": -1}, abs=0.15
    )
    (tmp_path / "sheet.csv").write_text("plex,channel,condition\nA,126,a\nA,127,a\nB,126,b\nB,127,b")
    assert call("quantify", "in.tsv", "--samples", "sheet.csv", "-o", "other.tsv") == 1
    assert "No fold changes for b:a" in capsys.readouterr().err


def test_fractions_order_and_copies_change_nothing(run):
    table = psms(planted([1, 2, -2], cv=0.1), background=0.2)
    whole = run(table, "--samples", "halves.csv")
    shuffled = table.sample(fraction=1, shuffle=True, seed=1)
    for name, part in (("f2.tsv", shuffled[300:]), ("copy.tsv", shuffled[300:])):
        part.write_csv(name, separator="\t")
    assert run(shuffled[:300], "f2.tsv", "copy.tsv", "--samples", "halves.csv").equals(whole)


def test_the_quick_and_the_forgiving_reader_agree(run, tmp_path):
    table = psms(planted([1.0], 300))
    quick = run(table)
    text = (tmp_path / "in.tsv").read_text()
    assert len(text) > 200_000
    (tmp_path / "local.csv").write_text("My PSMs\n\n" + text.replace(".", ",").replace("\t", ";"))
    assert run("local.csv").equals(quick)


def test_a_name_that_begins_with_a_hash_is_no_comment(tmp_path):
    path, rows = tmp_path / "psms.tsv", "P1\tAAK\t1.5\n##P2\tCCK\t2.5\n" * 10_000
    for comment in ("", "# a remark\n", "#remark\t\t \n"):
        path.write_text(f"protein\tpeptide\t126\n{rows}{comment}P3\tDDK\t3\n")
        table = WideTable(path, is_psm_header)
        assert table.text("protein").to_list() == ["P1", "##P2"] * 10_000 + ["P3"]
        assert (table._table is None) == (not comment)  # only a comment needs the slow reader


def test_impurities_are_corrected(run, tmp_path):
    mixing = 0.92 * np.eye(6) + 0.08 * np.eye(6, k=-1)
    (tmp_path / "lot.csv").write_text("tag,-2,-1,+1,+2\n" + "".join(f"{name},0,0,8,0\n" for name in CHANNELS))
    table = psms(planted([-3.0] * 5) @ mixing.T, ions=1e5)
    raw, corrected = (
        first(run(table, "--as-measured", *flags).filter(condition="129N"), 5).mean()
        for flags in ((), ("--lot", "lot.csv"))
    )
    assert raw > -2.5 and corrected == pytest.approx(-3, abs=0.03)


def test_coalescence_is_not_taken_for_a_change(run):
    channels = list(KITS["tmt10"].channels)
    table = psms(planted([], 300, treated=np.zeros(10)), scans=2, channels=channels)
    is_fused = pl.col("127N") + pl.col("127C") > 3500
    table = table.with_columns(
        pl.when(is_fused).then(pl.col("127N") + pl.col("127C")).otherwise("127N").alias("127N"),
        pl.when(is_fused).then(0).otherwise("127C").alias("127C"),
    )
    assert run(table).filter(condition="127C")["log2_fold_change"].abs().max() < 0.4


@pytest.mark.parametrize("model", ["background", "paper"])
def test_modified_peptides_are_compared_with_their_protein(run, model):
    modified = psms(planted([2.0, 1.0], 151), seed=5, scans=1).with_columns(pl.col("peptide") + "S[Phospho]")
    modified.write_csv("enriched.tsv", separator="\t")
    plain, flags = psms(planted([1.0, 1.0])), ("--samples", "halves.csv", "--model", model, "--as-measured")
    proteins = run(plain, "--enriched", "enriched.tsv", *flags)
    sites = read("out.modified.tsv")
    assert first(sites, 2) == pytest.approx([1, 0], abs=0.15)
    assert list(first(sites, 2, "q_value") < 0.05) == [True, False]
    orphan = sites.filter(protein="P150").row(0, named=True)
    assert orphan["log2_fold_change"] is None and abs(orphan["peptide_log2_fold_change"]) < 0.2
    assert run(pl.concat([plain, modified]), "--modification", "phospho", *flags).equals(proteins)
    assert read("out.modified.tsv").equals(sites)


@pytest.mark.parametrize("model", ["background", "paper"])
@pytest.mark.parametrize("rows", ["P,100,200", "P,100,200\nP,100,200\nQ,5,5", "=P,1e-9,2e-9\nQ,0,0"])
def test_tiny_tables_give_finite_results(run, tmp_path, model, rows):
    (tmp_path / "tiny.csv").write_text(f"protein,126,127\n{rows}\n")
    table = run("tiny.csv", "--model", model)
    assert np.isfinite(
        table.select("log2_fold_change", "sd", "lower95", "upper95", "q_value").to_numpy()
    ).all()
    assert table["log2_as_measured"][0] == pytest.approx(1)
    assert "\n=" not in (tmp_path / "out.msstats_tmt.tsv").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("-o", "in.tsv"), "overwrite an input"),
        (("--samples", "halves.csv", "-o", "halves.csv"), "overwrite an input"),
        (("--reference", "nothing", "-o", "x.tsv"), "conditions with signal are: 126"),
        (("--normalize-to", "Q9", "-o", "x.tsv"), "None of the proteins"),
        (("--modification", "Phospho", "-o", "x.tsv"), "No peptide has"),
        (("--tags", "itraq4", "-o", "x.tsv"), "not different channels of itraq4"),
        (("--model", "best", "-o", "x.tsv"), "is not a model"),
    ],
)
def test_faults_are_named_and_nothing_is_written(run, tmp_path, capsys, flags, message):
    psms(planted([], 30)).write_csv("in.tsv", separator="\t")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert call("quantify", "in.tsv", *flags) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


EXPORTS = {
    "discoverer": (
        "Confidence\tAnnotated Sequence\tModifications\tMaster Protein Accessions\tCharge\tSpectrum File\t"
        + "\t".join(f"Abundance: {name[:3]}" for name in CHANNELS),
        "High\t[K].aDEFk.[G]\tN-Term(TMT6plex)\tP1\t2\ta.raw\t{}",
        ["Low\t[K].aDEGk.[G]\t\tP1\t2\ta.raw\t{}", "High\t[K].aDEHk.[G]\t\tP1; P2\t2\ta.raw\t{}"],
    ),
    "fragpipe": (
        "Spectrum\tPeptide\tCharge\tIs Unique\tProtein\tMapped Genes\tMapped Proteins"
        "\tPurity\tctl\tNA\tNA\tx1\tx2\tx3",
        "a.7.7.2\tADEFK\t2\ttrue\tP1\t\t\t0.9\t{}",
        [
            "a.8.8.2\tADEGK\t2\ttrue\trev_P1\t\t\t1\t{}",
            "a.9.9.2\tADEHK\t2\tfalse\tP1\tG2\tP2\t1\t{}",
            "a.6.6.2\tADEYK\t2\ttrue\tP1\t\t\t0.2\t{}",
        ],
    ),
    "maxquant": (
        "Sequence\tLeading razor protein\tRaw file\tCharge\tReverse\tProtein group IDs\t"
        + "\t".join(f"Reporter intensity corrected {at}" for at in range(1, 7)),
        "ADEFK\tP1\ta\t2\t\t4\t{}",
        ["ADEGK\tP1\ta\t2\t+\t4\t{}", "ADEHK\tP1\ta\t2\t\t4;5\t{}"],
    ),
}


@pytest.mark.parametrize("program", EXPORTS)
def test_exports_are_read_without_decoys_and_shared_peptides(run, tmp_path, program):
    header, good, rejected = EXPORTS[program]
    rows = [good.format("100\t200\t400\t100\t50\t800"), *(row.format("9\t9\t9\t9\t9\t9") for row in rejected)]
    (tmp_path / "export.txt").write_text("\n".join([header, *rows]))
    table = run("export.txt")
    assert table.select("protein", "condition", "n_psms").rows() == [("P1", name, 1) for name in CHANNELS[1:]]
    assert table["log2_as_measured"].to_list() == pytest.approx([1, 2, 0, -1, 3])


@pytest.mark.parametrize(
    ("name", "channel", "height"),
    [
        ("proteome_discoverer_tmt10_quoted_PSMs.txt", "127C", 127.5),
        ("proteome_discoverer_tmtpro_PSMs.txt", "133C", 23946059.93),
        ("fragpipe_tmt10_psm.tsv", "131N", 16031.1846),
        ("maxquant_evidence_tmt10_r_headers.csv", "127N", 673.25),
    ],
)
def test_real_exports_keep_their_values(run, data, name, channel, height):
    run(data / "tmt-truth" / "native" / name)
    assert np.isclose(
        read("out.msstats_tmt.tsv").filter(Channel=channel)["Intensity"].to_numpy(), height
    ).any()


def test_a_compms_table_brings_its_own_design(run, tmp_path):
    design = ["1,0,1,0,0,1,2,2", "0,0,0,0,0,0,0,0", "0,0,0,0,0,0,0,0"]
    rows = [f"P1,K.ADEFK.G,{plex},0,0,100,{high},{high}" for plex, high in (("A", 200), ("B", 800))]
    (tmp_path / "layout.csv").write_text(
        "\n".join(["Protein,Peptide,bioID,Covariate,varCat,tag1,tag2,tag3", *design, *rows])
    )
    (row,) = run("layout.csv", "--model", "paper").rows(named=True)
    assert (row["condition"], row["reference"], row["log2_as_measured"]) == ("2", "1", 2)


def test_the_spikes_in_erwinia_lead(run, data):
    table = run(data / "tmt-truth" / "erwinia_spikes_tmt6.psms.tsv.gz")
    assert set(table.sort("p_value")["protein"].unique(maintain_order=True)[:3]) == {
        "P00924",
        "P02769",
        "P00489",
    }


def test_a_run_folder_gives_what_the_daemon_gave(run, tmp_path):
    table = psms(planted([1, 2, -2]), background=0.2).with_columns(pl.col(CHANNELS).cast(pl.Float32))
    table = (
        table.with_row_index("scan")
        .with_columns(
            sequence="peptide",
            charge=2,
            score=pl.col("scan") + 1.0,
            is_decoy=False,
            q_value=0.001,
            injection_ms=50.0,
            is_labelled=pl.col("scan") % 9 > 0,
            isolation_specificity=(pl.col("scan") % 7 + 4) / 10,
        )
        .with_columns(
            peptide=pl.when("is_labelled").then("[TMT6plex]-" + pl.col("peptide")).otherwise("peptide")
        )
    )
    scans = table.select("scan", "ssn", "injection_ms", *CHANNELS)
    identified = table.drop("ssn", "injection_ms", *CHANNELS)
    live = quantify(
        [Evidence("a", KITS["tmt6"], evidence_table(identified, scans, CHANNELS), len(table))],
        Inputs(Settings()),
    )
    folder = tmp_path / "experiment" / "a"
    write_further_tables(live, folder)
    identified.rename({"scan": "native_id"}).write_csv(folder / "psms.tsv", separator="\t")
    scans.rename({"scan": "native_id"} | {name: f"raw_{name}" for name in CHANNELS}).write_csv(
        folder / "scans.tsv", separator="\t"
    )
    for path in (folder.parent, folder / "psms.tsv"):
        again = run(path)
        assert again["n_psms"].equals(live.changes["n_psms"]) and again["n_psms"].min() < 6
        assert again["log2_fold_change"].to_numpy() == pytest.approx(
            live.changes["log2_fold_change"].to_numpy(), abs=1e-4
        )
    assert read("out.msstats_tmt.tsv").equals(read(folder / "proteins.msstats_tmt.tsv"))
