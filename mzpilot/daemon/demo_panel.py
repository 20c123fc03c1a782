"""The process that discovers the demo's panel. It loads and compiles while the first half runs."""

import importlib
from pathlib import Path

import msgspec

from mzpilot.daemon.children import listen_to_parent, lower_priority, tell_parent
from mzpilot.workflows.demo import prepare_cohort


def main() -> None:
    lines = listen_to_parent()
    lower_priority(lowest=True)
    importlib.import_module("mzpilot.models.panel.discovery")
    folder, seed = msgspec.json.decode(lines.get() or b"", type=tuple[str, int])
    tell_parent(prepare_cohort(Path(folder), seed))


if __name__ == "__main__":
    main()
