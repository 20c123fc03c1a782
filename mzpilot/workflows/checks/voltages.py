"""Judging each FAIMS voltage on its own, since each passes other ions, and in other amounts."""

import numpy as np
from msgspec.structs import replace

from mzpilot.domain.findings import Alert
from mzpilot.workflows.checks.run import Check, Outcome, Run, Unchecked, once_a_run

_MAX_VOLTAGES = 8  # a method that sweeps the voltage is judged at those that it uses most
_MIN_SHARE = 0.02  # of the scans; the odd scan that lacks its voltage is not a group


@once_a_run
def voltage_groups(run: Run) -> dict[str, Run]:
    """The parts of a run by name; a run with one voltage or none is one nameless part."""
    volts = run["faims_cv"]
    if np.isnan(volts).all():
        return {"": run}
    values, counts = np.unique(volts[:: len(volts) // 5000 * 2 + 1], return_counts=True)
    surveyed = np.isin(values, volts[run["ms_level"] == 1])
    used = np.argsort(-counts, kind="stable")[:_MAX_VOLTAGES]
    groups = {
        "no FAIMS voltage" if np.isnan(value) else f"FAIMS {value:g} V": run.narrowed(
            np.isnan(volts) if np.isnan(value) else volts == value
        )
        for value in np.sort(values[used[(surveyed | (counts >= _MIN_SHARE * counts.sum()))[used]]])
    }
    return groups if len(groups) > 1 else {"": run}


def _joined(by_voltage: dict[str, list[Alert]]) -> list[Alert]:
    """An alert that holds at every voltage is said once."""
    by_code: dict[str, dict[str, Alert]] = {}
    for name, alerts in by_voltage.items():
        for alert in alerts:
            by_code.setdefault(alert.code, {})[name] = alert
    joined = []
    for named in by_code.values():
        name, first = min(named.items(), key=lambda item: (item[1].gravity(), item[1].since_min or 0))
        if len(named) == len(by_voltage):
            where, subject = "every FAIMS voltage", ""
        else:
            where = subject = " and ".join(key for key in named if named[key].severity == first.severity)
        evidence = f"{first.evidence} at {name}" if first.evidence else ""
        joined.append(
            replace(first, message=f"{first.message} This is at {where}.", evidence=evidence, subject=subject)
        )
    return joined


def at_each_voltage(check: Check) -> Check:
    def check_each(run: Run) -> Outcome:
        outcomes = {name: check(part) for name, part in voltage_groups(run).items()}
        if "" in outcomes:
            return outcomes[""]
        judged = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, list)}
        if any(judged.values()):
            return _joined({name: judged.get(name, []) for name in outcomes})
        for name, outcome in outcomes.items():
            if isinstance(outcome, Unchecked):
                return Unchecked(f"{outcome.reason} at {name}", outcome.is_waiting) if judged else outcome
        return [] if judged else None

    return check_each
