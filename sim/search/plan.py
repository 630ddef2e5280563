"""What a search is asked to do."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from slotsim.backend.registry import record_of
from slotsim.errors import SlotsimError
from slotsim.scenarios.generate.space import Space
from slotsim.sim.workers.protocol import Workers

DEFAULT_SECONDS = 60.0
DEFAULT_OUT = Path(".slotsim")


class Plan(Struct, frozen=True, kw_only=True):
    seed: int = 0
    runs: int | None = None
    time_s: float | None = None
    """With neither budget, the search takes `DEFAULT_SECONDS`."""
    shard: tuple[int, int] = (1, 1)
    keep_going: bool = False
    space: Space = Space()
    """Its held settings and hints. What the engine supports is filled in from the workers."""
    out: Path | None = DEFAULT_OUT
    """Where findings are saved. None saves nothing."""
    resume: bool = False
    """Keep the campaign's state in `out`, and go on from any that is there."""
    shrink: bool = True
    with_corpus: bool = True
    """Replay the engine's starting corpus, if it ships one."""

    def number_of(self, run: int) -> int:
        """A shard's run, as numbered in the whole campaign."""
        part, parts = self.shard
        return run * parts + part - 1


def space_for(workers: Workers, space: Space) -> Space:
    """The space with what the workers' engine supports, and with its geometry."""
    features = workers.features
    return replace(
        space,
        geometry=record_of(workers.target).geometry,
        events=features.events,
        options=features.options,
        refusal_exits=features.refusal_exits,
        keys=features.keys - space.absent,
        tree_cores=features.tree_cores,
        lanes=features.lanes,
    )


def holding(settings: Mapping[str, Any]) -> Space:
    return Space(held=dict(settings))


def parse_shard(text: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", "1/1" if text is None else text.strip())
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise SlotsimError(f"--shard {text}: write I/N with I from 1 to N, such as 2/4.")
    return int(match[1]), int(match[2])
