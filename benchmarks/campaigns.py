"""How a campaign scales with workers and with its length. The longest is 5 million clean steps.

python benchmarks/campaigns.py [RUNS]
"""

import json
import subprocess
import sys
import tempfile
import time

import psutil


def campaign(runs: int, workers: int) -> tuple[dict, float]:
    """The report, and the peak memory of all its processes in MB."""
    flags = ["--runs", str(runs), "--workers", str(workers), "--json"]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "slotsim", "fuzz", *flags]
        process = psutil.Popen(command, cwd=folder, stdout=output, stderr=subprocess.DEVNULL)
        peak = 0
        while process.poll() is None:
            try:
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            except psutil.Error:
                pass  # One ended while it was being measured.
            time.sleep(0.5)
        output.seek(0)
        return json.load(output), peak / 1e6


def main(usual: str = "5000") -> None:
    print("| runs | workers | steps | seconds | steps/s | peak MB | verdict | digest |")
    print("|---|---|---|---|---|---|---|---|")
    rates, peaks = [], []
    for runs, workers in ((int(usual), 1), (int(usual), 2), (10 * int(usual), 2)):
        report, peak_mb = campaign(runs, workers)
        rates.append(report["steps"] / report["seconds"])
        peaks.append(peak_mb)
        print(
            f"| {runs:,} | {workers} | {report['steps']:,} | {report['seconds']:.1f} | "
            f"{rates[-1]:,.0f} | {peak_mb:.0f} | {report['verdict']} | `{report['digest']}` |",
            flush=True,
        )
    print(f"two workers: {rates[1] / rates[0]:.2f}x")
    print(
        f"ten times as long: {rates[1] / rates[2]:.2f}x a step, {peaks[2] / peaks[1]:.2f}x memory"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
