"""Several ranks, of which the first runs. Every rank schedules alike, so one stands for them all.

`tp_size` divides the heads. `dcp_size` also divides a request's tokens, so that the allocator's
page and the tree's are `page_size * dcp_size` wide, while chunks still end on any `page_size`.
"""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.generate.geometry import Theme
from slotsim.scenarios.settings import Config, Sim, pools_of

_Ranks = Annotated[int, Meta(ge=1, le=128)]
_DCP_SIZES = (2, 2, 4, 8)

SETTINGS: dict[str, Any] = {"tp_size": _Ranks, "dcp_size": _Ranks}
CPU_ONLY = ("dcp_size", "tp_size")
THEMES = {"ranks": Theme("dcp|widened", {"dcp_size": _DCP_SIZES})}


def complete(sim: Sim, config: Config) -> Config:
    """The ranks that share out the tokens are among those of `tp_size`."""
    return {"tp_size": config["dcp_size"], **config} if "dcp_size" in config else config


def go_together(values: Mapping[str, Any]) -> bool:
    return values.get("dcp_size", 1) == 1 or not (
        "swa" in pools_of(values.get("model", ""))
        or values.get("mamba_radix_cache_strategy") == "no_buffer"
        or values.get("tp_size", values["dcp_size"]) % values["dcp_size"]
    )


def draw(draft: Draft) -> None:
    """It is mostly MLA that servers run this way, since its one head cannot be divided."""
    draft.sometimes("dcp_size", 50 if "mla" in draft.values.get("model", "") else 5, _DCP_SIZES)
    draft.sometimes("tp_size", 10, [draft.values.get("dcp_size", 1) * each for each in (2, 4)])
