"""The shape of the load, from batch lines and from mentions of aborts, sessions and the like."""

import itertools
import re
from collections import Counter

from slotsim.scenarios.logs.reading import LoggedTraffic
from slotsim.scenarios.settings import Model

_COUNTED = {
    "prefill_batches": (b"#new-seq:",),
    "decode_batches": (b"decodebatch",),
    "aborts": (b"request.req.rid=", b"abort_request", b"abortrequest"),
    "retractions": (b"#retracted_reqs",),
    "sessions": (b"sessionopened:", b"sessionclosed:"),
    "flushes": (b"cacheflushed",),
}
_WINDOW_USAGE = re.compile(rb"(?:swa|window(?:_\d{1,9})?)tokenusage:")
_FIELD = re.compile(rb"#(new-token|cached-token|running-req|queue-req|pending-token):(\d{1,12})")


class TrafficMeter:
    def __init__(self) -> None:
        self.model: Model | None = None
        self._counts: Counter[str] = Counter()
        self._peaks: Counter[bytes] = Counter()
        self._lookups = self._hits = 0

    @property
    def busy(self) -> bool:
        return bool(self._counts["prefill_batches"] or self._counts["decode_batches"])

    def add(self, squeezed: bytes, *, fields: int | None = None) -> None:
        """Count all of a squeezed text, and sample its first `fields` numbers."""
        for name, phrases in _COUNTED.items():
            self._counts[name] += sum(map(squeezed.count, phrases))
        for match in itertools.islice(_FIELD.finditer(squeezed), fields):
            value = int(match[2])
            self._peaks[match[1]] = max(self._peaks[match[1]], value)
            if match[1] == b"cached-token":
                self._lookups, self._hits = self._lookups + 1, self._hits + (value > 0)
        if fields is None and self.model != "mamba":
            if b"mambausage:" in squeezed:
                self.model = "mamba"
            elif _WINDOW_USAGE.search(squeezed):
                self.model = "swa"
            elif self.model is None and b",tokenusage:" in squeezed:
                self.model = "full"

    def traffic(self) -> LoggedTraffic:
        counts = self._counts
        return LoggedTraffic(
            prefill_batches=counts["prefill_batches"],
            decode_batches=counts["decode_batches"],
            prefix_hit_share=round(self._hits / self._lookups, 3) if self._lookups else None,
            longest_prefill_tokens=self._peaks[b"new-token"],
            longest_hit_tokens=self._peaks[b"cached-token"],
            most_running=self._peaks[b"running-req"],
            most_queued=self._peaks[b"queue-req"],
            chunked=self._peaks[b"pending-token"] > 0,
            aborts=counts["aborts"],
            retractions=counts["retractions"],
            sessions=counts["sessions"],
            flushes=counts["flushes"],
        )
