"""How far back a request may keep window pages, by when SGLang's design frees them.

| The request is                             | SGLang frees what has left its window        |
|--------------------------------------------|----------------------------------------------|
| decoding                                   | each time an interval's worth has left       |
| in chunks, with no radix cache             | at each chunk, up to one chunk late          |
| a session's turn in chunks, from 1.0.1     | likewise                                     |
| in any other prefill                       | as it donates, or else only once it decodes  |
"""

import dataclasses
import inspect
from typing import Any

from slotsim.backend.sglang import source
from slotsim.backend.sglang.census.holders import record_of

INTERVAL_VARIABLE = "SGLANG_SWA_EVICTION_INTERVAL"
_DEFAULT_INTERVAL = 128
_DEMAND = "mem_cache.kv.alloc.demand"
_CHUNKS_IN_FLIGHT = 2
"""With overlap, nothing is freed at a prompt's first two chunks."""


@dataclasses.dataclass(slots=True)
class _Slide:
    """One stay of a request in the running batch."""

    retraction_count: int
    chunk_count: int = 0
    decode_count: int = 0
    """Those in a mixed chunk are left out."""
    due: int = 0
    """The position before which pages are to be freed by its next forward."""
    gone: int = 0
    """The position before which they were due at its last."""


class Windows:
    def __init__(self, scheduler: Any, window_tokens: int, page_tokens: int) -> None:
        cache = scheduler.tree_cache
        self.tokens = window_tokens
        self.interval = _interval()
        self.kept = max(window_tokens, getattr(cache, "swa_retain_window", None) or 0)
        """A draft model's window may be longer."""
        self._page_tokens = page_tokens
        self._lag = max(scheduler.chunked_prefill_size or 0, 0)
        self._frees_in_turns = source.locate(f"{_DEMAND}:WindowRetirement") is not None
        self._slides: dict[str, _Slide] = {}

    def gone(self, request: Any) -> int:
        """The position before which the request should have no window pages of its own."""
        return self._slide(request).gone

    def decode_count(self, request: Any) -> int:
        return self._slide(request).decode_count

    def see_decode(self, request: Any, length: int, *, is_mixed: bool) -> None:
        self._slide(request).decode_count += not is_mixed
        self._advance(request, length, self.interval)

    def see_chunk(self, request: Any, start: int, *, is_cached: bool) -> None:
        slide = self._slide(request)
        slide.chunk_count += 1
        is_turn = self._frees_in_turns and getattr(request.session, "streaming", False)
        if slide.chunk_count > _CHUNKS_IN_FLIGHT and (is_turn or not is_cached):
            self._advance(request, start - self._lag, 0)

    def _advance(self, request: Any, length: int, interval: int) -> None:
        # A hit lands on a Mamba checkpoint, so the window behind the latest one is of use too.
        checkpoint = record_of(request).mamba_last_track_seqlen
        # Both the window and the end of a free are rounded to pages.
        frontier = length - max(interval, 2 * self._page_tokens)
        if checkpoint is not None:
            frontier = min(frontier, checkpoint)
        slide, due = self._slide(request), max(frontier - self.kept - 1, 0)
        slide.gone, slide.due = min(slide.due, due), due

    def _slide(self, request: Any) -> _Slide:
        slide = self._slides.get(request.rid)
        if slide is None or slide.retraction_count != request.retraction_count:
            slide = self._slides[request.rid] = _Slide(request.retraction_count)
        return slide


def _interval() -> int:
    if source.locate(place := f"{_DEMAND}:window_retire_interval"):
        return int(source.find(place)())
    variable = getattr(source.find("environ:envs"), INTERVAL_VARIABLE, None)
    asked = _DEFAULT_INTERVAL if variable is None else int(variable.get())
    found = source.locate("managers.schedule_batch:ScheduleBatch.maybe_evict_swa")
    if found and INTERVAL_VARIABLE in inspect.unwrap(getattr(*found)).__code__.co_names:
        return asked
    # The batch may have an interval of its own, which a scenario's shorter one does not reach.
    return max(asked, _DEFAULT_INTERVAL)
