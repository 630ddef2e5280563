"""The command line of an exported script."""

import argparse
import os

from slotsim.backend.live.client.judge import Judge
from slotsim.backend.live.client.wire import CannotTell, Data, Wire


def main(kind: type[Wire], case: Data) -> int:
    parser = argparse.ArgumentParser(
        description="Exit 1 if the fault shows, 0 if it does not, and 2 if that cannot be told. "
        "It empties the server's cache, and the fault may kill the server."
    )
    parser.add_argument("address", nargs="?", help=f"by default {case['url']}")
    parser.add_argument("--url", help="the same, as a flag")
    options = parser.parse_args()
    url = options.url or options.address or case["url"]
    try:
        verdict = Judge(kind(url, os.environ.get(kind.key_variable)), case, print).verdict()
    except Exception as error:  # Python's own exit code for one would say that the fault shows.
        print(f"CANNOT TELL: {error if isinstance(error, CannotTell) else repr(error)}")
        return 2
    for note in verdict.notes:
        print(f"note: {note}")
    if verdict.control_symptom:
        print(f"CANNOT TELL: even in the control, {verdict.control_symptom.text}.")
        return 2
    if verdict.other_symptom and not verdict.symptom:
        print(f"CANNOT TELL: {verdict.other_symptom.text}, which this fault would not cause.")
        return 2
    print(f"FAIL: {verdict.symptom.text}." if verdict.symptom else "pass: no symptom.")
    return 1 if verdict.symptom else 0
