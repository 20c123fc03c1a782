"""The checks behind a run's verdict. Each gives alerts, or why it cannot tell; None if it does not apply."""

from mzpilot.workflows.checks import (
    channels,
    cysteine,
    delivery,
    fills,
    isolation,
    masses,
    peptides,
    reporters,
    spray,
    swaps,
)
from mzpilot.workflows.checks.run import Check
from mzpilot.workflows.checks.voltages import at_each_voltage

# Causes come before their effects, so that the first of the gravest alerts makes the best headline.
CHECKS: dict[str, Check] = {
    "completeness": delivery.completeness,
    "spray": at_each_voltage(spray.spray_loss),
    "reporter ions": reporters.presence,
    "reporter separation": reporters.separation,
    "labelling": peptides.labelling,
    "swapped channels": swaps.swapped_channels,
    "channel balance": channels.balance,
    "leakage": channels.leakage,
    "mass accuracy": masses.mass_accuracy,
    "frozen injection times": at_each_voltage(fills.frozen_times),
    "fill times": at_each_voltage(fills.rising_time_limits),
    "reporter strength": at_each_voltage(fills.weak_reporters),
    "co-isolation": at_each_voltage(isolation.co_isolation),
    "SPS match": at_each_voltage(isolation.wrong_notches),
    "identification rate": at_each_voltage(peptides.identification_rate),
    "cysteine": cysteine.cysteine_peptides,
    "scan linking": delivery.linking,
}
# A run is called fine only once one of these has passed, and none is still waiting for scans.
DECISIVE_CHECKS = (
    "channel balance",
    "swapped channels",
    "labelling",
    "reporter strength",
    "identification rate",
)
