"""The choices of a panel discovery. The defaults are those of Li et al. (2013)."""

from dataclasses import dataclass, replace
from typing import Literal

from mzpilot.errors import UserError

Calibration = Literal["pools", "medians", "none"]
Method = Literal["cooperative", "l1"]
METHOD_NAMES: dict[Method, str] = {"cooperative": "cooperative search", "l1": "L1 logistic regression"}
_NESTED_SHARE = 10
_LIMITS = {
    "panels": (10, 10**9),
    "nested_panels": (10, 10**9),
    "panel_size": (1, 50),
    "splits": (1, 10**4),
    "top": (1, 10**4),
    "shortlist": (1, 100),
    "stability_splits": (20, 10**5),
    "size": (1, 100),
    "ridge": (0.001, 10**4),
    "folds": (0, 20),
    "repeats": (1, 100),
    "seed": (0, 2**32),
}


@dataclass(frozen=True, kw_only=True)
class Choices:
    """Which samples and proteins a discovery takes."""

    case: str
    """The class to detect, such as cancer."""
    control: tuple[str, ...] = ()
    """The class to tell it from; repeat for more. Needed only if the table has over two."""
    exclude: tuple[str, ...] = ()
    """A protein to leave out, or a pattern such as `HB*`; repeat for more."""
    exclude_flag: tuple[str, ...] = ()
    """Drop transitions with this flag (or `any`) in over 10% of samples; repeat for more."""
    normaliser: tuple[str, ...] = ()
    """A protein to normalise by; repeat for more, or give `none`. By default the data choose them."""
    transitions: Literal["all", "top"] = "all"
    """A protein's level is the median over all its transitions, or that of the most intense."""


@dataclass(frozen=True, kw_only=True)
class Options:
    panels: int = 1_000_000
    """How many random panels to try."""
    panel_size: int = 10
    """Proteins in each random panel; at most half of the candidates."""
    splits: int = 100
    """Monte Carlo splits for each random panel."""
    top: int = 100
    """How many of the best panels give the cooperative scores."""
    shortlist: int = 21
    """The most cooperative proteins that go into stepwise removal."""
    stability_splits: int = 10_000
    """Monte Carlo splits at each step of removal. The final coefficients take twice as many."""
    size: int | None = None
    """Lock exactly this many proteins. By default each method finds its best number."""
    ridge: float = 1.0
    """The penalty on standardised coefficients that keeps them finite; 0.001 is as good as none."""
    folds: int = 5
    """Folds of the nested cross-validation; 0 skips it, and leaves no honest figure."""
    repeats: int = 3
    """Repeats of the nested cross-validation."""
    nested_panels: int | None = None
    """Random panels in each fold. By default a tenth of --panels."""
    prevalence: float = 0.15
    """The share of cases among the people whom the test is for, from 0 to 1."""
    npv: float = 0.95
    """The negative predictive value that the reference value must give, from 0 to 1."""
    lock: Literal["cooperative", "l1", "best"] = "cooperative"
    """Which method's panel to lock; `best` takes the higher nested AUC."""
    seed: int = 0
    """The same data and seed give the same panel, on any number of cores."""

    def __post_init__(self) -> None:
        for name, (lowest, highest) in _LIMITS.items():
            value = getattr(self, name)
            if value is not None and not lowest <= value <= highest:
                raise UserError(
                    f"--{name.replace('_', '-')} is {value}. It must be from {lowest} to {highest:,}."
                )
        check_share("prevalence", self.prevalence)
        check_share("npv", self.npv)
        if self.npv <= 1 - self.prevalence:
            raise UserError(
                f"At a prevalence of {self.prevalence:g}, calling everyone a control already gives an NPV of "
                f"{1 - self.prevalence:g}. Ask for more than that with --npv."
            )
        if self.folds == 1 or (not self.folds and self.lock == "best"):
            raise UserError("The nested cross-validation needs --folds 2 or more, and --lock best needs it.")

    def nested(self) -> "Options":
        """The same procedure for one fold, with fewer random draws."""
        return replace(
            self,
            panels=self.nested_panels or min(self.panels, max(self.panels // _NESTED_SHARE, 10_000)),
            stability_splits=min(self.stability_splits, max(self.stability_splits // _NESTED_SHARE, 1000)),
        )


def check_share(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise UserError(f"--{name} is {value:g}. It must be between 0 and 1: write 15% as 0.15.")
