"""The `[cohort]` settings."""

from typing import Annotated

from msgspec import Meta

from mzpilot.domain.settings.section import Section


class CohortSettings(Section, frozen=True):
    match_tolerance_mz: Annotated[
        float, Meta(gt=0, le=1, description="How far a trace's Q1 and Q3 may be from the assay's.")
    ] = 0.06
    max_ion_ratio_change: Annotated[
        float,
        Meta(
            gt=0, le=10, description="The share by which a transition may differ from its peptide's others."
        ),
    ] = 0.3
    max_pool_cv: Annotated[float, Meta(gt=0, le=10, description="The CV of pools, as a share.")] = 0.2
    max_carry_over: Annotated[
        float, Meta(gt=0, le=1, description="A blank's area as a share of the injection before it.")
    ] = 0.01
    max_marker_fold: Annotated[
        float,
        Meta(
            gt=1,
            le=1000,
            description="Times above the usual for red-cell or platelet proteins, or below for fibrinogen.",
        ),
    ] = 4.0
    drift_notice_injections: Annotated[
        int, Meta(ge=1, le=1000, description="Warn this many injections before peaks leave their windows.")
    ] = 12
