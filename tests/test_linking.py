import numpy as np

from mzpilot.domain.scan import Precursor, Scan, ScanHeader
from mzpilot.workflows.linking import Parent, ScanLinker


def linker_with(*peptides_mz):
    linker = ScanLinker()
    for name, faims_cv in (("first", -40), ("second", -40), ("other voltage", -60)):
        linker.add_survey(Scan(ScanHeader(name, 1, 1.0, faims_cv=faims_cv), np.empty(0), np.empty(0, "f4")))
    for row, mz in enumerate(peptides_mz):
        text = f"ITMS + c NSI d Full ms2 {mz:.2f}@cid35.00"
        header = ScanHeader(f"ms2-{row}", 2, 1.0, precursors=(Precursor(mz),), filter_string=text)
        linker.add_parent(Parent(row, header, 1.0))
    return linker


def parent_row(linker, *precursors, own_mz=None):
    text = own_mz and f"FTMS + p NSI sps d Full ms3 {own_mz:.2f}@cid35.00 300.00@hcd55.00"
    parent = linker.parent_of(ScanHeader("ms3", 3, 1.01, precursors=precursors, filter_string=text))
    return parent and parent.row


def test_an_ms2_takes_its_named_survey_or_the_latest_at_its_voltage():
    for parent_id, expected in (("first", "first"), (None, "second"), ("other voltage", "second")):
        header = ScanHeader("ms2", 2, precursors=(Precursor(500, parent_id=parent_id),), faims_cv=-40)
        assert linker_with().survey_of(header).header.native_id == expected


def test_an_ms3_finds_its_ms2_by_reference_filter_string_or_peptide():
    linker = linker_with(500.0, 600.0, 700.0)
    assert parent_row(linker, Precursor(300, parent_id="ms2-1"), Precursor(600, parent_id="first")) == 1
    assert parent_row(linker, Precursor(300, parent_id="ms2-2"), own_mz=600.0) == 1
    assert parent_row(linker, Precursor(300), Precursor(600, parent_level=1)) == 1


def test_an_ms3_that_could_belong_to_none_or_two_is_an_orphan():
    assert parent_row(linker_with(500.0), Precursor(300, parent_id="never came"), own_mz=500.0) is None
    assert parent_row(linker_with(500.0), Precursor(300)) is None
    assert parent_row(linker_with(500.0, 500.0), Precursor(300), own_mz=500.0) is None
