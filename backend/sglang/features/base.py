"""All that a feature can bring. The rest of the adapter asks for these, and knows no feature."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from slotsim.backend.sglang.census.holders import Holder
from slotsim.backend.sglang.census.pools.base import EnginePool
from slotsim.backend.sglang.model.configs import ModelKind
from slotsim.backend.sglang.model.layers import Layer
from slotsim.backend.sglang.source import Function, Hook
from slotsim.invariants.holds import Census
from slotsim.scenarios.events import Event
from slotsim.scenarios.settings import Config, Sim

if TYPE_CHECKING:
    from slotsim.backend.sglang.stations.stepper import Stepper, Visit


class Feature:
    """Each run has one instance of every feature, whether or not its settings switch that on."""

    models: ClassVar[Mapping[str, ModelKind]] = {}
    """By the name that `[sim] model` gives."""
    layers: ClassVar[Sequence[type[Layer]]] = ()
    pools: ClassVar[Sequence[type[EnginePool]]] = ()
    stations: ClassVar[Sequence[Hook]] = ()
    """Its own methods, each around one of SGLang's functions, and outside any core hook on that."""
    situations: ClassVar[frozenset[str]] = frozenset()
    """The ones that only this feature reports."""

    @staticmethod
    def install() -> None:
        """Put its stand-ins into SGLang, once for the process."""

    @staticmethod
    def lacked_keys() -> set[str]:
        """Those of its settings that a search is not to draw for this version."""
        return set()

    @staticmethod
    def prepare(sim: Sim) -> None:
        """Set what SGLang reads from its environment, before each engine is built."""

    @staticmethod
    def keywords(sim: Sim, config: Config, device: str) -> dict[str, Any]:
        """The server arguments that it needs besides the scenario's."""
        return {}

    @staticmethod
    def problem_with(event: Event, config: Config) -> str | None:
        """Why an event cannot happen under these settings."""
        return None

    @staticmethod
    def unchecked(config: Config) -> tuple[str, ...]:
        """What a run under these settings cannot show, in words."""
        return ()

    def __init__(self, stepper: "Stepper", sim: Sim) -> None:
        self.stepper = stepper

    def queued(self) -> Iterable[Any]:
        """SGLang's requests in this feature's own queues. An ended one may still hold slots."""
        return ()

    def holders(self, others: list[Holder]) -> list[Holder]:
        """All who hold slots or locks: the others, less what is really its own, and then those."""
        return others

    def amend(self, census: Census) -> Census:
        """The census, with what its pools and holders could not say."""
        return census

    def at_admission(self, request: Any) -> tuple[str, str] | None:
        """The situation if this request is now admitted, and the one if it is refused."""
        return None

    def after_step(self, visit: "Visit") -> None:
        """A step has passed our checks, and the loop has not moved on yet."""

    def at_idle(self, on_idle: Function) -> bool:
        """Whether it still had work at the end of an idle turn, and gave a step for that."""
        return False
