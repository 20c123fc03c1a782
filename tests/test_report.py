import json
import subprocess
import sys
from dataclasses import replace

import lxml.html
import msgspec
import numpy as np
import polars as pl
import pytest
from commands import read_tsv
from verdict_runs import simulated

from mzpilot.domain.settings.alerts import AlertSettings
from mzpilot.reports.page import Section, write_page
from mzpilot.reports.svg import Axis, Chart, Ternary
from mzpilot.transitions.hits import convincing_hits
from mzpilot.workflows.quantify import Evidence
from mzpilot.workflows.records import RunInfo
from mzpilot.workflows.run_files import write_run_files

NAME, CONDITION = "<script>run</script> & co", '"><i>drug'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    run = simulated(loading=(1, 1, 1, 0.25, 1, 1, 1, 1, 1, 2)).declaring(("control",) * 5 + (CONDITION,) * 5)
    alerts = AlertSettings(notify_webhook="https://example.org/hunter2", notify_command=("send", "hunter2"))
    inputs = replace(run.inputs, settings=msgspec.structs.replace(run.inputs.settings, alerts=alerts))
    run = replace(run, result=replace(run.result, info=RunInfo(NAME, is_simulated=True)), inputs=inputs)
    evidence = Evidence(NAME, run.result.kit, run.result.evidence(), len(run.result.records))
    folder = tmp_path_factory.mktemp("run")
    write_run_files(folder, run.result, run.findings, evidence, inputs)
    return folder


@pytest.fixture(scope="module")
def page(folder):
    return lxml.html.fromstring((folder / "report.html").read_text("utf-8"))


def chart(page, title):
    return page.xpath("//svg[starts-with(@aria-label, $title)]", title=title)[0]


def test_the_page_leads_with_the_verdict_and_each_alert_in_full(folder, page):
    (alert,) = read_tsv(folder / "alerts.tsv").to_dicts()
    shown = page.find_class("alert")[0].text_content()
    assert page.find_class("verdict")[0].text_content().startswith("Warning")
    assert all(alert[column] in shown for column in ("message", "action", "evidence"))
    assert f"From {alert['since_min']:.1f} min. Certain" in shown
    assert "These data are simulated." in page.text_content()


def test_the_page_needs_nothing_else_and_users_text_stays_text(page):
    assert page.xpath("//script | //i | //link | //*[@src or @href]") == []
    assert page.findtext(".//h1") == NAME
    assert CONDITION in chart(page, "All proteins").text_content()


def test_every_chart_is_there_with_marks(page):
    titles = [
        "MS1 ion",
        "Fills that reach",
        "PSMs a minute",
        "Mass error",
        "Volcano",
        "80% and 95%",
        "All proteins",
    ]
    for title in titles:
        marks = chart(page, title).xpath("path[@stroke != '#e3e7ed']/@d")
        assert sum(mark.count("M") + mark.count("L") for mark in marks) > 50, title
    assert len(chart(page, "Each channel").xpath("rect")) >= 100


def test_the_bars_are_as_tall_as_the_channels_were_loaded(page):
    heights = np.array(chart(page, "Signal over").xpath("rect/@height"), float)
    assert heights / np.median(heights) == pytest.approx([1, 1, 1, 0.25, 1, 1, 1, 1, 1, 2], rel=0.12)


def test_the_table_of_hits_is_that_of_proteins_tsv(folder, page):
    hits = convincing_hits(read_tsv(folder / "proteins.tsv"))
    rows = [
        [cell.text_content().strip() for cell in row] for row in page.xpath("//div[@class='table']//tr[td]")
    ]
    assert len(rows) == min(len(hits), 30) > 5
    assert [row[0] for row in rows] == hits["protein"].to_list()[:30]
    assert [float(row[2].split()[-1]) for row in rows] == pytest.approx(
        hits["log2_fold_change"][:30], abs=0.006
    )


def test_results_never_hold_the_webhook_or_the_command(folder):
    assert (
        json.loads((folder / "summary.json").read_bytes())["settings"]["alerts"]["notify_webhook"] == "(set)"
    )
    assert not any(b"hunter2" in file.read_bytes() for file in folder.iterdir())


def test_positions_follow_the_axes_and_the_corners():
    plot = Chart("t", Axis(10, 20), Axis(-1, 1), 100)
    assert plot.x(15) == plot.x((10, 20)).mean()
    assert plot.y(1) < plot.y(0) < plot.y(-1) == plot.y(-np.inf)
    assert Axis(0.3, 61).ticks(7) == [10, 20, 30, 40, 50, 60]
    x, y = Ternary("t", "abc").places([[5, 0, 0], [0, 2, 0], [0, 0, 1], [3, 3, 3], [0, 0, 0]])
    assert x[0] < x[2] < x[1] and y[2] < y[0] == y[1]
    assert (x[3], y[3]) == pytest.approx((x[:3].mean(), y[:3].mean()))
    assert np.isnan(x[4])


def test_writing_it_does_not_load_matplotlib():
    probe = "import sys, mzpilot.reports.run; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe], check=False).returncode == 0


def test_plain_pages_share_the_frame(tmp_path):
    write_page(
        tmp_path / "page.html", NAME, [Section("One", ["a < b"], table=pl.DataFrame({"x": [0.123456]}))]
    )
    page = lxml.html.parse(tmp_path / "page.html")
    assert page.xpath("//h1/text() | //p/text() | //td/text()") == [NAME, "a < b", "0.1235"]
