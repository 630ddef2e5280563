"""The tables and the plot of what measure.py has found.

    python benchmarks/search/report.py held-out [--plot docs/search.png] [--slow SECONDS]

A fault is reached if any seed's search ran its place. It does harm unless survivors.toml says why
it does not. Counts are means over the seeds.
"""

import argparse
import math
import sys
from collections.abc import Collection
from pathlib import Path
from statistics import mean

from measure import FOLDER, LIMIT_S, all_faults, harmless
from records import Search, read

SIDES = {"now": "This version", "first": "First release"}
MARKS_S = (10, 20, 40, 60, 120)
HANG_S = 60
"""slotsim waits 30 s for a step, and does so twice before it reports a hang."""


def reached(searches: list[Search]) -> set[str]:
    return {name for search in searches for run in search.runs for name in run.reached}


def found_after_s(search: Search, name: str) -> float:
    fate = search.fates.get(name)
    if fate is None or not fate.finding:
        return math.inf
    return search.runs[fate.last_run].seconds + HANG_S * (fate.finding == "hang")


def counts(searches: list[Search], names: Collection[str], by_s: float) -> list[int]:
    return [sum(found_after_s(search, name) <= by_s for name in names) for search in searches]


def moments_s(searches: list[Search], names: Collection[str]) -> list[float]:
    moments = {found_after_s(search, name) for search in searches for name in names}
    return sorted({0, LIMIT_S, *(each for each in moments if each < LIMIT_S)})


def time_to_match_s(searches: list[Search], names: Collection[str], count: float) -> float:
    moments = moments_s(searches, names)
    return next((s for s in moments if mean(counts(searches, names, s)) >= count), math.inf)


def show_table(title: str, sides: dict[str, list[Search]], names: set[str]) -> None:
    print(f"\n| {title}: {len(names)} |", *(f"{s} s |" for s in MARKS_S), "By seed |")
    print("|---" * (len(MARKS_S) + 2) + "|")
    for side, searches in sides.items():
        cells = (f"{mean(counts(searches, names, s)):.1f} |" for s in MARKS_S)
        print(f"| {SIDES[side]} |", *cells, f"{str(counts(searches, names, LIMIT_S))[1:-1]} |")


def show_match(sides: dict[str, list[Search]], names: set[str]) -> None:
    """The first release's time is when it got to its count, and not when it was stopped."""
    print("\n| As many as the first release in | Faults | First release | This version | Ratio |")
    print("|---|---|---|---|---|")
    for given_s in MARKS_S[1:]:
        count = mean(counts(sides["first"], names, given_s))
        theirs_s, ours_s = (time_to_match_s(sides[side], names, count) for side in ("first", "now"))
        ratio = ours_s / theirs_s if count else math.nan
        print(f"| {given_s} s | {count:.1f} | {theirs_s:.1f} s | {ours_s:.1f} s | {ratio:.2f} |")


def show_slow(searches: list[Search], names: set[str], slow_s: float) -> None:
    print("\n| Fault | By seed: seconds to find it (runs that reached it until then) |\n|---|---|")
    for name in sorted(names, key=lambda name: name.split()[::-1]):
        if any(found_after_s(search, name) > slow_s for search in searches):
            print(f"| {name} | {', '.join(in_words(search, name) for search in searches)} |")


def in_words(search: Search, name: str) -> str:
    fate, seconds = search.fates.get(name), found_after_s(search, name)
    if fate is None or not fate.tries:
        return "not reached"
    errors = f", {fate.errors} with an error" if fate.errors else ""
    return f"{f'{seconds:.0f}' if fate.finding else 'missed'} ({fate.tries}{errors})"


def plot(sides: dict[str, list[Search]], panels: dict[str, set[str]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.5 * len(panels), 3.4), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, names) in zip(row, panels.items(), strict=True):
        for side, searches in sides.items():
            times = moments_s(searches, names)
            shares = [[100 * n / len(names) for n in counts(searches, names, s)] for s in times]
            axes.step(times, list(map(mean, shares)), where="post", label=SIDES[side])
            lowest, highest = list(map(min, shares)), list(map(max, shares))
            axes.fill_between(times, lowest, highest, step="post", alpha=0.25)
        axes.set(title=f"{title}: {len(names)}", xlabel="Processor seconds, with the start")
        axes.set(xlim=(0, LIMIT_S), ylim=(0, 100))
        axes.grid(alpha=0.3)
    row[0].set_ylabel("Found, %")
    row[0].legend(loc="lower right", title="Mean and range of the seeds")
    figure.savefig(path, dpi=90, metadata={"Software": None})


def untried(search: Search, names: set[str]) -> set[str]:
    """Those that a run reaches after the last in which they were tried, and that are not found."""
    return {
        name
        for number, run in enumerate(search.runs)
        for name in run.reached & names
        if not (fate := search.fates.get(name)) or not (fate.finding or fate.last_run >= number)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("half", choices=("tuning", "held-out"))
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--plot", type=Path, help="needs the `benchmarks` extra")
    parser.add_argument("--slow", type=float, metavar="SECONDS", help="list what took longer")
    options = parser.parse_args()
    sides = {
        side: [read(path) for path in paths]
        for side in SIDES
        if (paths := sorted(options.folder.glob(f"{side}-*.json")))
    }
    if not sides:
        sys.exit(f"{options.folder} has no search. Run measure.py first.")
    half = {fault.name for fault in all_faults() if fault.half == options.half}
    harmful = half - harmless()
    for side, searches in sides.items():
        found = {name for s in searches for name in half if found_after_s(s, name) < math.inf}
        if mislabelled := found - harmful:
            sys.exit(f"survivors.toml calls these harmless, but they were found: {mislabelled}")
        print(
            f"{SIDES[side]}: runs by seed {[len(search.runs) for search in searches]}. It reaches "
            f"{len(reached(searches) & half)} of {len(half)} faults, of which "
            f"{len(reached(searches) & harmful)} do harm."
        )
        ran = [sum(name.startswith("drop ") for name in reached([each])) for each in searches]
        print(f"Give-backs of either half that ran, by seed: {ran}")
        if any(left := [len(untried(search, harmful)) for search in searches]):
            print(f"NOT FINISHED: by seed, {left} of those have runs in which they were not tried.")
    reach = [reached(searches) & harmful for searches in sides.values()]
    panels = {"Reached by both": set.intersection(*reach), "All reached": set.union(*reach)}
    if len(sides) == 1:
        del panels["Reached by both"]
    else:  # What the baseline has not tried to the end is not held against it.
        panels["Reached by both"] -= set().union(*(untried(s, harmful) for s in sides["first"]))
    for title, names in panels.items():
        show_table(title, sides, names)
    if len(sides) > 1:
        show_match(sides, panels["Reached by both"])
    if options.slow is not None:
        show_slow(next(iter(sides.values())), panels["All reached"], options.slow)
    if options.plot:
        plot(sides, panels, options.plot)


if __name__ == "__main__":
    main()
