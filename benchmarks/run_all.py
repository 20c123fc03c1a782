"""Rerun every benchmark: `python benchmarks/run_all.py`. It takes about two hours on two cores."""

import subprocess
import sys
from pathlib import Path

TOPICS = (
    "live", "reading", "search", "simulation", "simulation_profile", "quantification", "verdict", "models",
    "design", "export", "targeted", "panels", "classes", "bridge", "robustness", "scaling",
)  # fmt: skip

if __name__ == "__main__":
    failed = []
    for topic in TOPICS:
        print(f"\n## {topic}", flush=True)
        if subprocess.run([sys.executable, Path(__file__).with_name(f"{topic}.py")]).returncode:
            failed.append(topic)
    sys.exit(f"Did not finish: {', '.join(failed)}." if failed else 0)
