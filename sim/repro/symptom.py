"""Whether what a run broke is what the log shows."""

import io
import linecache
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from slotsim.backend import registry
from slotsim.errors import SlotsimError
from slotsim.scenarios.logs import Reading, read_stream
from slotsim.scenarios.logs.reading import Symptom
from slotsim.sim.results import Finding

_DIRECTIONS = {"leak": -1, "double-owner": 1, "double-free": 1, "foreign-id": 1}
"""What each id of such a finding does to the engine's own sum."""
_SIGNS = {"leak": -1, "surplus": 1}


def require_symptom(reading: Reading) -> None:
    logged = reading.boot.symptom
    if not reading.boot.faulty:
        missing = f" Missing: {'; '.join(logged.missing)}." if logged.missing else ""
        raise SlotsimError(
            f"{reading.name} shows no symptom to reproduce: {logged.summary}.{missing} "
            "To search for any fault, use slotsim fuzz."
        )


def resembles(logged: Symptom, finding: Finding, *, folder: Path | None = None) -> bool:
    """Whether the engine would have logged this finding as that symptom.

    With the `folder` of its source, one assertion is told from another in the same function.
    """
    if logged.server and finding.server not in (None, logged.server):
        return False
    if finding.raised is not None:
        return _is_the_same_error(logged, _as_logged(finding, folder))
    if logged.verdict == "stall":
        return finding.kind == "stall"
    if finding.pool != logged.pool or logged.verdict not in _SIGNS:
        return False
    if _is_a_negative_counter(logged):
        return finding.kind in ("counter", "lock")
    return _DIRECTIONS.get(finding.kind) == _SIGNS[logged.verdict]


def symptom_in(logged: Symptom, findings: Sequence[Finding]) -> Finding | None:
    """The finding of a run that resembles the symptom, unless the run's others contradict it."""
    changes: Counter[str | None] = Counter()
    for finding in findings:
        changes[finding.pool] += _DIRECTIONS.get(finding.kind, 0) * len(finding.ids)
    if any(changes[one.pool] for one in logged.sums if one.delta == 0):
        return None
    if changes[logged.pool] * _SIGNS.get(logged.verdict, 0) < 0:
        return None
    return next((finding for finding in findings if resembles(logged, finding)), None)


def _as_logged(finding: Finding, folder: Path | None) -> Symptom:
    """A crash's traceback, read as the log's was."""
    lines = [f'File "{one.file}", line {one.line}, in {one.function}' for one in finding.frames]
    if folder and finding.frames:
        last = finding.frames[-1]
        lines.append(linecache.getline(str(folder / last.file), last.line).strip())
    text = "\n".join([*lines, str(finding.raised)]).encode("utf-8", "replace")
    return read_stream(io.BytesIO(text), "the crash", registry.dialects()).boot.symptom


def _is_the_same_error(logged: Symptom, raised: Symptom) -> bool:
    """By its words, which outlast a function's name, or else by its function and exception."""
    shorter, longer = sorted((logged.assertion, raised.assertion), key=len)
    if not longer.startswith(shorter):  # A terminal may have wrapped one.
        return False
    if logged.function and not (logged.wording and raised.wording):
        return (raised.exception, raised.function) == (logged.exception, logged.function)
    if logged.exception:
        return (raised.exception, raised.wording) == (logged.exception, logged.wording)
    gists = {(one.verdict, one.pool, one.wording) for one in (logged, raised)}
    return len(gists) == 1


def _is_a_negative_counter(logged: Symptom) -> bool:
    """Then the sum is off by a broken count, and no slot need be lost."""
    terms = (term for one in logged.sums if one.pool == logged.pool for term in one.terms)
    return any(value < 0 and value == logged.delta for _, value in terms)
