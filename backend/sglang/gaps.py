"""What to tell the user about the parts of a changed SGLang that slotsim cannot find."""

from types import ModuleType

from slotsim.backend.sglang import frames, source
from slotsim.backend.sglang.layout.current import LAYOUT
from slotsim.backend.sglang.stations.hooks import Running
from slotsim.errors import Uncheckable


def bars_rust_core() -> str | None:
    """The Rust core shows no keys, so they are noted at each insert and eviction."""
    return next((name for name, wider in Running.without.items() if wider.needs_python_core), None)


def notes() -> tuple[str, ...]:
    """What a report must say of each function that the adapter goes on without."""
    gaps = {
        name: f"whatever depends on {name}, which slotsim cannot find"
        for name in sorted(LAYOUT.missed)
    }
    for name, wider in Running.without.items():
        gaps[name] = (
            f"{wider.subject} as a step of its own, since slotsim cannot find {name}; "
            "what it does is checked at the wider step"
        ) + ", and only on the Python tree core" * wider.needs_python_core
    return tuple(f"{note}. {LAYOUT.remedy(name)}" for name, note in gaps.items())


def unknown_layout(error: BaseException) -> Uncheckable:
    """An error of the adapter's. If it is a missing attribute of SGLang's, a plugin can map it."""
    if isinstance(error, AttributeError) and error.name:
        owner = error.obj
        home = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
        if home.startswith("sglang"):
            return source.missing(error.name, owner)
    return source.unknown_layout(frames.describe_ours(error))
