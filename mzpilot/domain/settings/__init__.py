"""Everything that a user can set, a module for each section of `mzpilot.toml`."""

import msgspec

from mzpilot.domain.settings.agc import AgcSettings
from mzpilot.domain.settings.alerts import AlertSettings
from mzpilot.domain.settings.assay import AssaySettings
from mzpilot.domain.settings.cohort import CohortSettings
from mzpilot.domain.settings.daemon import DaemonSettings
from mzpilot.domain.settings.export import ExportSettings
from mzpilot.domain.settings.quant import QuantSettings
from mzpilot.domain.settings.search import SearchSettings
from mzpilot.domain.settings.section import Section
from mzpilot.errors import UserError


class Settings(Section, frozen=True):
    daemon: DaemonSettings = DaemonSettings()
    search: SearchSettings = SearchSettings()
    quant: QuantSettings = QuantSettings()
    agc: AgcSettings = AgcSettings()
    alerts: AlertSettings = AlertSettings()
    assay: AssaySettings = AssaySettings()
    export: ExportSettings = ExportSettings()
    cohort: CohortSettings = CohortSettings()

    def check(self) -> None:
        for section in msgspec.structs.astuple(self):
            section.check()
        if self.assay.targets and not self.search.fasta:
            raise UserError("--targets needs --fasta, in which the targets are looked up.")
