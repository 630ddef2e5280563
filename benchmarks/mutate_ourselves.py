"""Mutate slotsim's own code, and print how much of it the project's tests hold in place.

    python benchmarks/mutate_ourselves.py ownership|invariants [FLAGS OF slotsim mutate]

It exits 1 if under 90% of the reached mutants are caught. No accepted mutant is left out.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LEAST_SHARE = 0.9

OWNERSHIP = ("admission", "donation", "states", "pages", "cache", "pool", "tree")
CHECKS = (
    *("partition", "sharing", "locks", "counters"),
    *("content", "outputs", "drained", "checker"),
)
ARGUMENTS = {
    "ownership": [
        *(f"--target=slotsim.backend.builtin.{module}" for module in OWNERSHIP),
        *("scenarios/specimens", "tests/mutation/ownership", "--runs=60"),
        "--tests=tests/mutation/test_ownership_rules.py tests/builtin/test_behaviour.py",
    ],
    "invariants": [
        *(f"--target=slotsim.invariants.{module}" for module in CHECKS),
        "--tests=tests/core/test_invariants.py tests/core/test_holds.py "
        "tests/mutation/test_invariant_holes.py",
    ],
}


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in ARGUMENTS:
        sys.exit(__doc__)
    flags = [*ARGUMENTS[sys.argv[1]], "--first-kill", "--hunt=0", "--json", *sys.argv[2:]]
    done = subprocess.run(
        [sys.executable, "-m", "slotsim", "mutate", *flags],
        cwd=ROOT,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        stdout=subprocess.PIPE,
        check=False,
    )
    if done.returncode not in (0, 1):
        sys.exit(f"slotsim mutate could not do the job.\n{done.stdout.decode()}")
    mutants = json.loads(done.stdout)["mutants"]
    for mutant in mutants:
        if not mutant["by"]:
            print(f"{mutant['outcome']:12} {mutant['function']}: {mutant['change']}")
    outcomes = Counter(mutant["outcome"] for mutant in mutants)
    kinds = Counter(mutant["by"][0]["kind"] for mutant in mutants if mutant["by"])
    share = kinds.total() / (len(mutants) - outcomes["not-reached"])
    print(f"\n{len(mutants)} mutants: {dict(outcomes)}\nfirst caught as: {dict(kinds)}")
    print(f"{share:.1%} of the reached mutants are caught")
    sys.exit(share < LEAST_SHARE)


if __name__ == "__main__":
    main()
