"""What an engine's record says about its logs."""

from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct, field

from slotsim.scenarios.logs.models import Served
from slotsim.scenarios.logs.reading import Boot
from slotsim.scenarios.settings import Config, Model

IN_PAGES = ("chunked_prefill_size", "mamba_track_interval", "max_total_tokens")
_SMALL_ENOUGH = {
    "max_total_tokens": 1024,
    "chunked_prefill_size": 256,
    "mamba_track_interval": 512,
    "max_running_requests": 2,
    "max_mamba_cache_size": 12,
    "max_queued_requests": 4,
    "int8_mamba_ckpt_size": 12,
    "disaggregation_decode_extra_slots": 4,
    "num_reserved_decode_tokens": 16,
}


class Launched(Struct, frozen=True, kw_only=True):
    """What follows from a launch without being one of its arguments."""

    values: Config = {}
    """Keys of `[sim]` and `[config]`, which win over the arguments."""
    drawn: frozenset[str] = frozenset()
    """Keys that it switches on with a value too large to keep."""
    used: frozenset[str] = frozenset()
    """The arguments and variables that these come from."""
    notes: tuple[str, ...] = ()


class Sizes(Struct, frozen=True, kw_only=True):
    """Which of a server's settings are sizes. The defaults are for the keys that all know."""

    small_enough: Mapping[str, int] = field(default_factory=_SMALL_ENOUGH.copy)
    """A size up to this is kept. A larger one is left to the generator, which draws tight pools."""
    follows: Mapping[str, tuple[str, ...]] = {}
    """However small, such a size is scaled whenever one of those that it was chosen for is."""
    stand_ins: Config = {}
    """Small values for sizes that switch a feature on, which a generator might leave off."""
    always_large: tuple[str, ...] = IN_PAGES
    """Every server has these, and their defaults are large, so they are always scaled."""
    lengths: tuple[str, ...] = IN_PAGES
    """A scenario may need prompts that are longer by as much as one of these grows."""
    crowds: tuple[str, ...] = ("max_running_requests", "max_mamba_cache_size")
    """And more requests by as much as one of these."""


class Dialect(Struct, frozen=True, kw_only=True):
    title: str
    """The engine's name, for reports."""
    read: Callable[[Iterable[bytes], list[str]], list[Boot]]
    """The boots in blocks of UTF-8, or none if they are blank. It may add notes to the list."""
    recognises: Callable[[bytes], float] = lambda _: False
    """How sure it is, from 0 to 1, that a log which starts with these bytes is this engine's."""
    settings: Callable[[Boot, Model | None], Config] = lambda boot, _: boot.config
    """A boot's arguments as keys of `[config]`, for a run on this kind of model."""
    sizes: Sizes = Sizes()
    restated: Callable[[Config, Config], Config] = lambda settings, _: settings
    """Settings, each under the name that a given `[config]` has for it, if it has another."""
    unscalable: tuple[str, ...] = ()
    """Keys whose values from production would only get in the way of a small run."""
    agreed: frozenset[str] = frozenset()
    """Keys that a prefill and a decode server must have alike."""
    model_words: tuple[str, ...] = ()
    """The keys of `Boot.words` that name the model. The first may be its folder."""
    launched: Callable[[Boot, Served], Launched] = lambda *_: Launched()
    why_left_out: Callable[[str], str | None] = lambda _: None
    """Why a scenario cannot have this argument or variable, in words for `--like`."""
