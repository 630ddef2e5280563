"""Replay given scenarios under a server's settings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from slotsim.backend.protocol import Target
from slotsim.errors import SlotsimError
from slotsim.scenarios.logs.dialect import IN_PAGES
from slotsim.scenarios.reader import Source
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.sides import config_of, split_key
from slotsim.scenarios.writer import toml_value, with_settings
from slotsim.sim.like.imitate import imitate
from slotsim.sim.like.records import Like
from slotsim.sim.like.server import Server
from slotsim.sim.ran import NotRun, Ran
from slotsim.sim.replayer import Replayer


@dataclass
class Imitator:
    """Without a server it only replays."""

    replayer: Replayer
    server: Server | None
    announce: Callable[[Like], None]
    """Called once for each target, since engines differ in what they can hold."""
    _likes: dict[Target, Like] = field(default_factory=dict)

    @property
    def first(self) -> Like | None:
        return next(iter(self._likes.values()), None)

    def run(self, source: Source, target: Target) -> Ran | NotRun:
        if self.server is None:
            return self.replayer.run(source, target)
        try:
            if target not in self._likes:
                self._likes[target] = imitate(self.server, self.replayer.workers(target))
                self.announce(self._likes[target])
        except SlotsimError as error:
            return NotRun(source.name, str(error))
        settings = _settings_for(self._likes[target], source.scenario, self.server)
        ran = self.replayer.run(
            replace(source, scenario=with_settings(source.scenario, settings)), target
        )
        if isinstance(ran, NotRun):
            return ran
        # The replay command spells the settings out, so it does not need the server's file.
        words = (
            f"{key}={each if isinstance(each, str) else toml_value(each)}"
            for key, each in settings.items()
        )
        return replace(ran, assignments=(*words, *ran.assignments))


def _settings_for(like: Like, scenario: Scenario, server: Server) -> dict[str, Any]:
    """The scenario's own sizes stand for those that are scaled or left out, in whole pages."""
    own = {split_key(key)[1] for key in scenario.config}
    held, usual = (
        server.dialect.restated(each, scenario.config) for each in (like.held, like.at_default)
    )
    settings = {
        key: value
        for key, value in held.items()
        if not (key in like.engines_own and split_key(key)[1] in own)
    }
    settings |= {key: value for key, value in usual.items() if split_key(key)[1] in own}
    config = with_settings(scenario, settings).config
    for key in (key for key in config if split_key(key)[1] in IN_PAGES):
        page = int(config_of(config, split_key(key)[0]).get("page_size", 1))
        if (size := int(config[key])) > 0 and size % page:
            settings[key] = size + page - size % page
    return {key: value for key, value in settings.items() if key not in server.forced}
