import math
from collections import Counter

import numpy as np
import pytest

from mzpilot.domain.scan import ScanHeader
from mzpilot.domain.settings.agc import AgcSettings
from mzpilot.quant.agc import Fill, FillJudge, Source, pile_up_ms


def header(injection_ms, **more):
    return ScanHeader("scan=1", 2, injection_ms=injection_ms, **more)


def judge_after_learning(settings):
    judge = FillJudge(settings)
    for time_ms in np.random.default_rng(0).uniform(1, 150, 512).clip(max=100):
        judge.judge(header(time_ms), 1e8 / time_ms)
    return judge


def test_the_instrument_outranks_the_settings_and_those_the_pile_up():
    plain, told = map(judge_after_learning, (AgcSettings(), AgcSettings(max_injection_ms={"ms2": 200})))
    assert plain.judge(header(100), 1e6)[:2] == (Fill.TIME_LIMIT, Source.PILE_UP)
    assert told.judge(header(100), 1e6)[:2] == (Fill.TARGET, Source.SETTINGS)
    assert told.judge(header(100, max_injection_ms=100), 1e6)[:2] == (Fill.TIME_LIMIT, Source.INSTRUMENT)
    assert told.judge(header(100, agc_fill=0.3), 1e6) == (
        Fill.TIME_LIMIT,
        Source.INSTRUMENT,
        0.3,
        Source.INSTRUMENT,
    )


def test_a_time_limited_fill_is_measured_against_full_scans():
    assert judge_after_learning(AgcSettings()).judge(header(100), 2.5e5)[2:] == (
        pytest.approx(0.25),
        Source.ION_COUNT,
    )


def test_without_a_time_or_a_pile_the_fill_is_unknown():
    judge = FillJudge(AgcSettings())
    for time_ms in [None, *np.linspace(1, 50, 300)]:
        fill, source, share, _ = judge.judge(header(time_ms), 1e6)
        assert (fill, source, math.isnan(share)) == (Fill.UNKNOWN, Source.UNKNOWN, True)


def test_rounded_times_and_overruns_are_not_the_limit():
    assert pile_up_ms(Counter(dict.fromkeys(np.arange(10.0, 30), 8))) is None
    assert pile_up_ms(Counter({103.0: 1, 100.0: 80, 70.0: 2, 30.0: 1})) == 100
