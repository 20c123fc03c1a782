"""The 13-protein lung nodule classifier of Li et al. (2013), from its Table 3, as an illustration."""

import numpy as np

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.cohort import Analyte
from mzpilot.models.card import Source
from mzpilot.models.panel.definition import Definition, Input, Marker
from mzpilot.models.panel.graph import lock
from mzpilot.models.panel.levels import Recipe
from mzpilot.models.panel.locked import LockedPanel

# Protein, peptide, Q1, Q3, coefficient, its interval, and p.
_TABLE = (
    ("LRP1", "TVLWPNGLSLDIPAGR", 855.00, 400.20, -1.59, (-2.39, -1.20), 9.64e-5),
    ("BGH3", "LTLLAPLNSVFK", 658.40, 804.50, 1.73, (1.18, 2.53), 4.37e-3),
    ("COIA1", "AVGLAGTFR", 446.26, 721.40, -1.56, (-2.48, -1.16), 3.90e-4),
    ("TETN", "LDTLAQEVALLK", 657.39, 330.20, -1.79, (-2.95, -1.21), 6.71e-3),
    ("TSP1", "GFLLLASLR", 495.31, 559.40, 0.53, (0.35, 0.93), 1.13e-2),
    ("ALDOA", "ALQASALK", 401.25, 617.40, -0.80, (-1.21, -0.51), 1.03e-2),
    ("GRP78", "TWNDPSVQQDIK", 715.85, 260.20, 1.41, (0.91, 2.24), 6.24e-3),
    ("ISLR", "ALPGTPVASSQPR", 640.85, 841.50, 1.40, (0.85, 2.21), 1.09e-2),
    ("FRIL", "LGGPEAGLGEYLFER", 804.40, 913.40, 0.39, (0.24, 0.66), 1.63e-2),
    ("LG3BP", "VEIFYR", 413.73, 598.30, -0.58, (-0.97, -0.28), 6.24e-2),
    ("PRDX1", "QITVNDLPVGR", 606.30, 428.30, -0.34, (-0.64, -0.10), 1.54e-1),
    ("FIBA", "NSLFEYQK", 514.76, 714.30, 0.31, (0.16, 0.53), 4.10e-2),
    ("GSLG1", "IIIQESALDYR", 660.86, 338.20, -0.70, (-1.51, -0.19), 1.60e-1),
)
_SOURCE = Source(
    "143 plasma samples from patients with lung nodules",
    "Li et al. (2013), A blood-based proteomic classifier for the molecular characterization of "
    "pulmonary nodules",
)
_NO_CALL = "this panel is an illustration: its paper's main text gives no normalisers or imputation values"


def _input(protein: str, sequence: str, q1: float, q3: float) -> Input:
    """The paper names no ions. Each Q1 is the 2+ precursor, and the nearest b or y ion is taken for Q3."""
    peptide = Peptide(sequence)
    errors = np.abs(np.array([peptide.b_ions(), peptide.y_ions()]) - q3)
    series, place = np.unravel_index(errors.argmin(), errors.shape)
    analyte = Analyte(protein, sequence, 2, f"{'by'[series]}{place + 1}", 1, q1, q3)
    return Input(Recipe(protein, (analyte,), (0.0,), False), centre=0.0, spread=0.0)


def lung_nodule_panel() -> LockedPanel:
    """It calls no sample. `predict` applies its equation to levels that are already normalised."""
    markers = (Marker(_input(*row[:4]), row[4], None, row[5], row[6]) for row in _TABLE)
    definition = Definition(
        markers=tuple(markers),
        intercept=36.16,
        intercept_interval=(19.72, 59.01),
        reference_value=0.60,
        prevalence=0.15,
        case="cancer",
        control="benign",
        max_missing=0,
        no_call_reason=_NO_CALL,
    )
    scores = {"published AUC in discovery": 0.82, "published AUC in validation": 0.60}
    return lock(definition, "cooperative search, as published", [_SOURCE], scores=scores)
