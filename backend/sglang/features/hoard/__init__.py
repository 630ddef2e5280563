"""What each request may hold: what it can use, and the slack that SGLang's design gives it."""

from slotsim.backend.sglang.features.switches import EARLY_UNLOCK
from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.settings import pools_of


def draw_last(draft: Draft) -> None:
    """At SGLang's own interval, a decode frees nothing within the length of a drawn answer."""
    if "swa" in pools_of(draft.values.get("model", "mamba")):
        percent = 85 if draft.values.get(EARLY_UNLOCK) else 50  # That lock has the same slack.
        draft.sometimes("window_free_interval", percent, (1, 4, 16))
