"""The questions that can be asked of a digest, and the order in which one leads to the next."""

from dataclasses import dataclass

from mzpilot.errors import UserError


@dataclass(frozen=True)
class Task:
    classes: tuple[str, ...]
    presumes: str = ""  # what the protein must be for the question to make sense


TASKS = {
    "alpha-beta": Task(("alpha", "beta"), "a transmembrane protein"),
    "transmembrane": Task(("transmembrane", "soluble")),
    "membrane": Task(("membrane", "soluble"), "a eukaryotic protein"),
    "multi-pass": Task(("multi", "single"), "an alpha-helical transmembrane protein"),
    "disorder": Task(("disordered", "ordered"), "one region or domain of 100-600 residues"),
    "nucleus": Task(("nucleus", "cytoplasm"), "a soluble eukaryotic protein"),
    "phylum": Task(("firmicutes", "proteobacteria"), "a bacterial virulence factor"),
    "scop": Task(("all_alpha", "all_beta", "alpha/beta", "alpha+beta"), "one globular domain"),
    "function": Task(("enzyme", "transporter", "regulator"), "a bacterial virulence factor"),
}
CHAIN = "chain"
# Each step of the chain, and the earlier call that leads to it.
CHAIN_STEPS: dict[str, tuple[str, str] | None] = {
    "membrane": None,
    "transmembrane": ("membrane", "membrane"),
    "alpha-beta": ("transmembrane", "transmembrane"),
    "multi-pass": ("alpha-beta", "alpha"),
    "nucleus": ("membrane", "soluble"),
}


def task_name(typed: str) -> str:
    name = typed.strip().lower().replace("_", "-").replace("/", "-")
    if name not in (*TASKS, CHAIN):
        raise UserError(f"{typed!r} is not a task. Choose one of: {', '.join(TASKS)}, or {CHAIN}.")
    return name
