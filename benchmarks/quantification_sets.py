"""The real sets with known ratios, by mzpilot and the usual methods. A case is a protein in a contrast."""

import itertools
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from scipy import optimize, special

from mzpilot.domain.settings.quant import QuantSettings
from mzpilot.workflows.quantify_files import quantify_files

SETS = (
    "yeast_boundary",
    "yeast_hela",
    "yeast_human_phospho",
    "erwinia_spikes",
    "plasma_spikes",
    "ups1_hela",
    "yeast_batches",
    "ecoli_human",
)
UNNORMALISED = ("yeast_boundary", "yeast_hela", "yeast_batches")
CONSTANT_GROUP = {
    "yeast_human_phospho": "human",
    "erwinia_spikes": "erwinia",
    "plasma_spikes": "plasma",
    "ups1_hela": "hela",
    "ecoli_human": "human",
}
HELA_PAIRS = (
    ("130C", "129N"),
    ("131N", "131C"),
    ("130C", "128C"),
    ("131N", "133C"),
    ("133C", "128C"),
    ("131C", "129N"),
    ("131N", "130C"),
)
TMT6_NAMES = {"127": "127N", "128": "128C", "129": "129N", "130": "130C", "131": "131N"}


@dataclass
class Plex:
    data_set: str
    name: str
    psms: pl.DataFrame
    design: pl.DataFrame
    conditions: dict[str, list[str]] = field(default_factory=dict)  # the channels of each
    contrasts: list[tuple[str, str]] = field(default_factory=list)

    def amount(self, group, condition):
        rows = self.design.filter(group=group, channel=self.conditions[condition][0])
        return rows["amount"][0] if len(rows) else np.nan

    def truth(self, group, contrast):
        constant = CONSTANT_GROUP.get(self.data_set)
        with np.errstate(all="ignore"):
            upper, lower = (
                np.log2(self.amount(group, each) / (self.amount(constant, each) if constant else 1))
                for each in contrast
            )
            return round(float(upper - lower), 9)


def is_development(protein):
    """The half of the three yeast sets' proteins that was scored while the defaults were chosen."""
    return zlib.crc32(protein.encode()) % 2 == 0


def _compare(plex):
    changing = plex.design.filter(pl.col("group") != CONSTANT_GROUP.get(plex.data_set, ""))
    channels = changing["channel"].unique(maintain_order=True).to_list()
    plex.conditions = {name: [name] for name in channels}
    if plex.data_set in ("yeast_human_phospho", "ups1_hela", "ecoli_human"):
        levels = changing.group_by("amount").agg("channel").sort("amount")
        plex.conditions = {f"level {amount:g}": names for amount, names in levels.iter_rows()}
        names = [name for name in plex.conditions if name != "level 0.573"]  # that is the bridge
        pairs = [(upper, lower) for lower, upper in itertools.combinations(names, 2)]
        plex.contrasts = pairs if plex.data_set == "ups1_hela" else pairs[: len(names) - 1]
    elif plex.data_set == "yeast_hela":
        plex.contrasts = list(HELA_PAIRS)
    elif plex.data_set == "yeast_batches":
        samples = changing.filter(pl.col("amount") > 0).sort("amount").rows(named=True)
        plex.contrasts = [
            (upper["channel"], lower["channel"])
            for lower, upper in itertools.combinations(samples, 2)
            if upper["medium"] == lower["medium"] and upper["amount"] > lower["amount"]
        ]
    else:
        reference = channels[-1] if plex.name.endswith("_down") else channels[0]
        plex.contrasts = [(name, reference) for name in channels if name != reference]
    return plex


def plexes(data: Path, data_set: str) -> Iterator[Plex]:
    def read(ending):
        path = next((data / "tmt-truth").glob(f"{data_set}_*{ending}"))
        return pl.read_csv(
            path, separator="\t", infer_schema_length=None, schema_overrides={"channel": pl.String}
        )

    psms = read(".tsv.gz").rename(TMT6_NAMES, strict=False)
    design = read(".design.tsv").with_columns(
        pl.col("channel").replace(TMT6_NAMES), pl.col("amount").cast(pl.Float64, strict=False)
    )
    for (name,), rows in psms.partition_by("plex", as_dict=True).items():
        yield _compare(Plex(data_set, name, rows, design.filter(plex=name)))


def t_tests(mean, variance, df, scale):
    """p-values of the t-test and of limma's moderated one. The variance of `mean` is `scale * variance`."""
    known = (df > 0) & (variance > 0)
    plain = np.ones(len(mean))
    plain[known] = 2 * special.stdtr(df[known], -np.abs(mean[known]) / np.sqrt((scale * variance)[known]))
    logs = np.log(variance[known]) - special.digamma(df[known] / 2) + np.log(df[known] / 2)
    excess = max(logs.var(ddof=1) - special.polygamma(1, df[known] / 2).mean(), 1e-3)
    prior_df = 2 * optimize.brentq(lambda half: special.polygamma(1, half) - excess, 1e-3, 1e5)
    prior = np.exp(logs.mean() + special.digamma(prior_df / 2) - np.log(prior_df / 2))
    moderated = (prior_df * prior + df * np.nan_to_num(variance)) / (prior_df + df)
    return plain, 2 * special.stdtr(prior_df + df, -np.abs(mean) / np.sqrt(scale * moderated))


def baselines(plex: Plex) -> pl.DataFrame:
    """The ratio of summed signals, and what t-tests need: on PSM log-ratios, or else on channels."""
    channels = [name for name in plex.psms.columns if re.fullmatch(r"1\d\d[NC]?", name)]
    values = plex.psms.select(channels).to_numpy().astype(float)
    values = np.fmax(values, 1) if "ssn" in plex.psms.columns else np.where(values > 0, values, np.nan)
    if constant := CONSTANT_GROUP.get(plex.data_set):
        logs = np.log2(values[(plex.psms["group"] == constant).to_numpy()])
        values /= 2 ** np.nanmedian(logs - logs.mean(axis=1, keepdims=True), axis=0)
    parts = []
    for contrast in plex.contrasts:
        upper, lower = (
            values[:, [channels.index(name) for name in plex.conditions[each]]] for each in contrast
        )
        ratio = np.log2(upper).mean(axis=1) - np.log2(lower).mean(axis=1)
        table = plex.psms.select("protein", "group").with_columns(
            upper=upper.mean(axis=1), lower=lower.mean(axis=1), mean=ratio
        )
        if "peptide" in plex.psms.columns:
            table = (
                table.drop_nans()
                .group_by("protein", "group")
                .agg(
                    pl.col("upper", "lower").sum(),
                    pl.col("mean").mean(),
                    variance=pl.col("mean").var(),
                    df=pl.len() - 1.0,
                    scale=1 / pl.len(),
                )
            )
        else:
            sizes = np.array([upper.shape[1], lower.shape[1]])
            squares = sizes[0] * np.log2(upper).var(axis=1) + sizes[1] * np.log2(lower).var(axis=1)
            table = table.with_columns(
                variance=squares / (sizes.sum() - 2), df=sizes.sum() - 2.0, scale=(1 / sizes).sum()
            ).drop_nans()
        truth = {group: plex.truth(group, contrast) for group in table["group"].unique()}
        parts.append(
            table.with_columns(
                summed=(pl.col("upper") / pl.col("lower")).log(2),
                truth=pl.col("group").replace_strict(truth),
                condition=pl.lit(contrast[0]),
                reference=pl.lit(contrast[1]),
            ).filter(pl.col("truth").is_not_nan())
        )
    return pl.concat(parts)


def estimates(plex: Plex, scratch: Path, **settings) -> pl.DataFrame:
    """The product sees the table and which channels are replicates. It is not told groups or amounts."""
    psms, sheet = scratch / "psms.tsv", scratch / "samples.tsv"
    plex.psms.filter(pl.col("group") != "decoy").drop("group").write_csv(psms, separator="\t")
    rows = [f"{channel}\t{name}" for name, channels in plex.conditions.items() for channel in channels]
    sheet.write_text("\n".join(["channel\tcondition", *rows]))
    contrasts = tuple(map(":".join, plex.contrasts))
    if plex.data_set == "ups1_hela":  # ten proteins, of which five change, have no majority
        settings["normalize_to"] = tuple(plex.psms.filter(group="hela")["protein"].unique())
    quant = QuantSettings(
        samples=str(sheet), contrasts=contrasts, normalize=plex.data_set not in UNNORMALISED, **settings
    )
    return quantify_files([psms], quant).proteins


def cases(data: Path, data_set: str, scratch: Path, **settings) -> pl.DataFrame:
    """Every case that the baselines have. One that mzpilot lacks counts as unchanged and not significant."""
    parts = []
    for plex in plexes(data, data_set):
        both = baselines(plex).join(
            estimates(plex, scratch, **settings), ["protein", "condition", "reference"], "left"
        )
        parts.append(both.with_columns(plex=pl.lit(plex.name)))
    table = pl.concat(parts).with_columns(
        pl.col("log2_fold_change").fill_null(0), pl.col("p_value", "q_value").fill_null(1)
    )
    tested = []
    for part in [table] if data_set == "ups1_hela" else table.partition_by("plex", "condition", "reference"):
        plain, moderated = t_tests(*part.select("mean", "variance", "df", "scale").to_numpy().T)
        tested.append(part.with_columns(p_t=plain, p_moderated=moderated))
    return pl.concat(tested)


def true_positives(changed: pl.DataFrame, unchanged: pl.DataFrame, column: str) -> int:
    """At a false-positive rate of 1%."""
    return int((changed[column] < np.quantile(unchanged[column], 0.01)).sum())


def scores(table: pl.DataFrame) -> dict[str, float]:
    finite, unchanged = table.filter(pl.col("truth").is_finite()), table.filter(truth=0)
    changed = finite.filter(pl.col("truth") != 0)
    called = table.filter(pl.col("q_value") < 0.05)

    def coverage(rows):
        return rows.select(pl.col("truth").is_between("lower95", "upper95").mean()).item()

    result = {"changed": len(changed), "unchanged": len(unchanged)}
    result |= {
        name: (changed[column] - changed["truth"]).abs().median()
        for name, column in (("error_summed", "summed"), ("error", "log2_fold_change"))
    }
    result |= {"coverage": coverage(finite), "coverage_changed": coverage(changed)}
    if len(unchanged):
        result |= {
            name: true_positives(changed, unchanged, column)
            for name, column in (("tp_t", "p_t"), ("tp_moderated", "p_moderated"), ("tp", "p_value"))
        }
        result |= {"calls": len(called), "false_calls": len(called.filter(truth=0))}
    return result
