"""How the gate judges changes to SGLang 1.0.1, and how the first release of slotsim does.

    python benchmarks/gate/verdicts.py changes [--seeds 0 1] [--only NAME...] [--first-release]

`changes` are the ones that were kept out of tuning, and `tuning` are the others. Each is left
uncommitted in a git checkout with no configuration. The first release has no `--base`, so it gets
the `known` block that its own manual gives for 1.0.1.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from checkout import Change, changes_in, check_out

sys.path.append(str(Path(__file__).resolve().parents[1]))
import first_release

SEARCH = ("fuzz", "--engine", ".", "--time", "60", "--workers", "2", "--json")
VERDICTS = {0: "green", 1: "red"}


def unpack_first_release(folder: Path, checkout: Path) -> None:
    first_release.unpack(folder)
    manual = (folder / "docs" / "sglang-findings.md").read_text()
    (block,) = re.findall(r"```toml\n(\[tool\.slotsim\].*?)```", manual, re.DOTALL)
    (checkout / "pyproject.toml").write_text(block)


def judge(checkout: Path, seed: int, baseline: Path | None) -> tuple[str, str]:
    """The verdict, and a table cell that has it with the seconds that the whole command took."""
    command = [sys.executable, "-m", "slotsim", *SEARCH, "--seed", str(seed)]
    environment = {**os.environ, "PYTHONPATH": str(baseline)} if baseline else None
    started = time.monotonic()
    done = subprocess.run(
        command if baseline else [*command, "--base", "main"],
        cwd=checkout,
        env=environment,
        capture_output=True,
        text=True,
    )
    verdict = VERDICTS.get(done.returncode, f"exit {done.returncode}")
    report = json.loads(done.stdout)  # An error in slotsim is no verdict, and ends the benchmark.
    kinds = sorted({each.get("name") or each["kind"] for each in report["findings"]})
    missed = len(report.get("changed_lines", {}).get("missed", ()))
    notes = [*kinds, *[f"{missed} lines never ran"] * bool(missed and not kinds)]
    notes += [f"{report['runs']} runs", f"{time.monotonic() - started:.0f} s"]
    return verdict, f"{verdict} ({', '.join(notes)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("changes", choices=("changes", "tuning"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--first-release", action="store_true")
    asked = parser.parse_args()
    changes: list[Change] = changes_in(asked.changes)
    tally: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        checkout = Path(scratch) / "sglang"
        check_out(checkout)
        baseline = Path(scratch) / "first" if asked.first_release else None
        if baseline:
            unpack_first_release(baseline, checkout)
        for change in (each for each in changes if each.name in (asked.only or [each.name])):
            check_out(checkout, change)
            kind = "harmless" if change.harmless else "bug"
            verdicts, cells = zip(
                *(judge(checkout, seed, baseline) for seed in asked.seeds), strict=True
            )
            tally.update((kind, verdict) for verdict in verdicts)
            print(f"| `{change.name}` | {kind} | {' | '.join(cells)} |", flush=True)
    for (kind, verdict), times in sorted(tally.items()):
        print(f"{kind}: {verdict} {times} times")


if __name__ == "__main__":
    main()
