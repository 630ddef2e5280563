"""What each request may hold: what it can use, and the slack that SGLang's design gives it."""

from slotsim.scenarios.generate.draft import Draft
from slotsim.scenarios.settings import pools_of


def draw_last(draft: Draft) -> None:
    """At SGLang's own interval, a decode frees nothing within the length of a drawn answer."""
    if "swa" in pools_of(draft.values.get("model", "mamba")):
        draft.sometimes("window_free_interval", 50, (1, 4, 16))
