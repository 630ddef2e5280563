"""Let a fork's plugin tell the census about slots that it keeps where SGLang keeps none.

def register():
    register_holder("spare_states", "mamba", lambda scheduler: scheduler.spare_states)
"""

from collections.abc import Callable
from typing import Any

from slotsim.backend.sglang import features
from slotsim.backend.sglang.census.extras import DECLARED
from slotsim.errors import SlotsimError, suggest


def register_holder(name: str, pool: str, read: Callable[[Any], Any]) -> None:
    """Count the ids that `read(scheduler)` gives as owned by `name`, at every census.

    They may be a tensor, a list of ints or of tensors, or None. With pages, an id is a page.
    """
    names = features.pool_names()
    if pool not in names:
        raise SlotsimError(f"register_holder: there is no pool {pool!r}. {suggest(pool, names)}")
    DECLARED.append((name, pool, read))
