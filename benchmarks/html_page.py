"""What `--html` costs for a large run: recording time and memory, page size, and browser times.

    python benchmarks/html_page.py [SLOTS [STEPS [PAGE]]]

The traffic fills the KV pool with 32 requests at a time, which decode together and so interleave
their slots, and ends in a leak. The browser part needs playwright, and chromium on PATH.
"""

import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from slotsim.backend import loading
from slotsim.backend.protocol import Target
from slotsim.reports.html import runs_page
from slotsim.scenarios.reader import Source, read_one
from slotsim.sim.ran import Ran
from slotsim.sim.runner import execute
from slotsim.sim.timeline.replay import record_runs

TARGET = Target(fault="refusal-leak")
BATCH = 32
WAVES = 4
PRESSES = 5
QUIET = ("--disable-gpu", "--disable-background-networking", "--disable-component-update")
ACTIONS = {"step back": "ArrowLeft", "zoom in": "+", "zoom out": "-"}


def write_scenario(slot_count: int, step_count: int, folder: Path) -> Source:
    generate = step_count // (2 * WAVES)
    prompt_tokens = max(slot_count * 11 // (10 * BATCH * WAVES) - generate, 64)
    events = []
    for wave in range(WAVES):
        names = [f"r{wave * BATCH + index}" for index in range(BATCH)]
        for name in names:
            prompt = f"7*256 {100 + int(name[1:])}*{prompt_tokens}"
            events.append(f'do="submit", id="{name}", prompt="{prompt}", generate={generate}')
        events.append(f'do="finish", id="{names[-1]}"')
    events.append('do="submit", id="warm", prompt="42*64", generate=1')
    events.append('do="finish", id="warm"')
    events.append(f'do="submit", id="long", prompt="42*64 43*{prompt_tokens + 999}", generate=1')
    path = folder / "large.toml"
    path.write_text(
        f"format = 1\nevents = [{', '.join(f'{{{event}}}' for event in events)}]\n"
        f"[sim]\nmax_uncached_tokens = {prompt_tokens + 500}\n"
        f"[config]\nmax_total_tokens = {slot_count}\nmax_running_requests = {BATCH}\n"
        "max_mamba_cache_size = 512\nchunked_prefill_size = 8192\n"
    )
    return read_one(str(path))


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure_recording(source: Source, path: Path) -> None:
    started = time.process_time()
    result = execute(source.scenario, loading.load(TARGET))
    plain_s, plain_mb = time.process_time() - started, peak_mb()
    print(f"{result.steps:,} steps, ending in: {result.findings[0].message}")
    print(f"the run alone     {plain_s:6.1f} s CPU, peak {plain_mb:.0f} MB", flush=True)
    started = time.process_time()
    path.write_text(runs_page("run", record_runs([Ran(source, TARGET, result)])), encoding="utf-8")
    page_s = time.process_time() - started
    ratio = f"{page_s / plain_s:.2f} x the run"
    print(f"replay and page   {page_s:6.1f} s CPU, peak {peak_mb():.0f} MB ({ratio})")
    print(f"page size         {path.stat().st_size / 1e6:6.2f} MB", flush=True)


def measure_browser(path: Path) -> None:
    """CPU time is that of the page's main thread, which other work on the machine affects less."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def clocks() -> tuple[float, float]:
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            cpu_s = next(each["value"] for each in metrics if each["name"] == "TaskDuration")
            return cpu_s, time.perf_counter()

        def report(name: str, since: tuple[float, float], times: int) -> None:
            cpu, wall = (1000 * (b - a) / times for a, b in zip(since, clocks(), strict=True))
            print(f"{name:<18}{cpu:6.0f} ms CPU {wall:6.0f} ms wall")

        started = 0.0, time.perf_counter()
        page.goto(path.absolute().as_uri())
        page.wait_for_selector(".panels section")
        report("load and draw", started, 1)
        for name, key in ACTIONS.items():
            started = clocks()
            for _ in range(PRESSES):
                page.keyboard.press(key)
            report(name, started, PRESSES)
        devtools.send("HeapProfiler.collectGarbage")
        heap = devtools.send("Runtime.getHeapUsage")
        print(f"script memory     {(heap['usedSize'] + heap['backingStorageSize']) / 1e6:6.0f} MB")


if __name__ == "__main__":
    slots = int(sys.argv[1]) if len(sys.argv) > 1 else 758_528
    steps = int(sys.argv[2]) if len(sys.argv) > 2 else 10_000
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(sys.argv[3]) if len(sys.argv) > 3 else Path(scratch) / "page.html"
        print(f"{slots:,} KV slots")
        measure_recording(write_scenario(slots, steps, Path(scratch)), out)
        measure_browser(out)
