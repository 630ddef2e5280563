"""The functions that the adapter hooks, as the loaded SGLang has them. This runs in a worker."""

import inspect

from slotsim.backend.sglang import source
from slotsim.backend.sites import short_path


def _place_of(places):
    found = source.locate(*places)
    function = found and inspect.unwrap(getattr(*found))
    file = function and short_path(function.__code__.co_filename)
    if file and not file.startswith("sglang/"):  # A stand-in has taken its place.
        owner, name = found
        return f"{short_path(inspect.getfile(owner))}:{owner.__qualname__}.{name}"
    return function and f"{file}:{function.__qualname__}"


def hooked(engine):
    """Each one's place, and whether every run needs it."""
    from slotsim.backend.sglang.stations.hooks import CORE, Running

    features = [hook for kind in Running.kinds for hook in kind.stations]
    found = {_place_of(hook.places): False for hook in features}
    found |= {
        _place_of(hook.places): "radix_cache:RadixCache" not in hook.places[0] for hook in CORE
    }
    return {place: is_core for place, is_core in found.items() if place}


def dispensable(engine):
    """The places of the stations that a run can go without."""
    from slotsim.backend.sglang.stations.wider import WITHOUT

    return [_place_of(places) for places in WITHOUT]
