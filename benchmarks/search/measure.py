"""How soon the default search finds faults that are planted in SGLang 1.0.1.

    python benchmarks/search/measure.py tuning [--first-release] [--seeds 1 2 3] [--seconds 120]

For each seed it records one clean search, and then tries each fault of the half in the runs that
reach it, as sifting.py tells. Both are kept in the folder, so the same command goes on where it
stopped. After a change to slotsim, name a new folder. report.py gives the tables and the plot.
"""

import argparse
import hashlib
import os
import py_compile
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import switches
from catalogue import RELEASE, faults_of
from records import Job
from switches import Fault

from slotsim.backend.cache import cache_root
from slotsim.backend.registry import record_named
from slotsim.backend.releases import locate

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))
import first_release  # noqa: E402

FOLDER = Path(".slotsim/search-benchmark")
LIMIT_S = 120.0
"""A minute on two cores."""


def release_folder() -> Path:
    folder = locate(record_named("sglang"), RELEASE)
    assert folder
    return folder


def all_faults() -> list[Fault]:
    return faults_of(release_folder() / "sglang/srt")


def harmless() -> set[str]:
    groups = tomllib.loads((HERE / "survivors.toml").read_text()).get("harmless", [])
    return {name for group in groups for name in group["faults"]}


def path_of(folder: Path, side: str, seed: int) -> Path:
    return folder / f"{side}-{seed}.json"


def cache_for(faults: list[Fault]) -> Path:
    """A cache with a copy of the release, whose bytecode has the switches."""
    recipe = msgspec.json.encode(faults) + (HERE / "switches.py").read_bytes()
    cache = cache_root() / "search-benchmark" / hashlib.sha256(recipe).hexdigest()[:12]
    if not cache.exists():
        draft = cache.with_suffix(f".{os.getpid()}")
        copy = draft / release_folder().relative_to(cache_root())
        shutil.copytree(release_folder(), copy, copy_function=os.link)
        switches.install(faults)
        for file in {fault.file for fault in faults}:
            py_compile.compile(str(copy / "sglang/srt" / file), doraise=True)
        draft.rename(cache)
    return cache


def run(job: Job, source: Path) -> None:
    environment = os.environ | {"SLOTSIM_CACHE": str(cache_for(job.catalogue))}
    # As slotsim starts its workers.
    environment |= {"PYTHONPATH": str(source), "PYTHONHASHSEED": "0"}
    environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, HERE / "side.py"]
    subprocess.run(command, input=msgspec.json.encode(job), env=environment, check=True)


def warm_up(job: Job, source: Path, path: Path) -> None:
    """Bytecode and probes are compiled once and kept, which is no part of a search's time."""
    if not path.exists():
        short = {"path": str(path), "limit_s": 25, "faults": [], "is_real": False}
        run(msgspec.structs.replace(job, **short), source)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("half", choices=("tuning", "held-out", "both"))
    parser.add_argument("--first-release", action="store_true", help="measure that, not this code")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--seconds", type=float, default=LIMIT_S, help="of processor time")
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--only", nargs="+", metavar="FAULT", help="these faults of the half")
    parser.add_argument("--tries", type=int, help="try each fault in at most this many runs")
    parser.add_argument("--harmless", action="store_true", help="try those labelled so as well")
    parser.add_argument("--no-corpus", action="store_true", help="give it a folder of its own")
    parser.add_argument("--real", action="store_true", help="a real search for each of --only")
    options = parser.parse_args()
    if options.real and not options.only:
        parser.error("--real takes a process for each fault, so name some with --only.")
    return options


def main() -> None:
    options, faults = parse(), all_faults()
    names = [fault.name for fault in faults if options.half in (fault.half, "both")]
    if unknown := set(options.only or ()).difference(names):
        sys.exit(f"{min(unknown)!r} is no fault of that half.")
    skipped = set() if options.harmless else harmless()
    names = options.only or [name for name in names if name not in skipped]
    options.folder.mkdir(parents=True, exist_ok=True)
    side, source = "now", first_release.CHECKOUT
    if options.first_release:
        side, source = "first", options.folder.resolve() / "first-release"
        if not source.exists():
            first_release.unpack(source)
    for seed in options.seeds:
        path = path_of(options.folder, side, seed)
        job = Job(
            is_first=options.first_release,
            catalogue=faults,
            path=str(path),
            seed=seed,
            limit_s=options.seconds,
            faults=names,
            most_tries=options.tries,
            with_corpus=not options.no_corpus,
        )
        warm_up(job, source, options.folder / f"warm-up-{side}.json")
        if not options.real:
            run(job, source)
        for name in names if options.real else ():
            print(f"{name}, seed {seed}:", flush=True)
            run(msgspec.structs.replace(job, is_real=True, faults=[name]), source)


if __name__ == "__main__":
    main()
