"""Which class serves as each part of the engine. A planted fault is a subclass put in its place."""

from typing import TypeVar, cast

Part = TypeVar("Part")


class Parts:
    def __init__(self, *substitutes: type) -> None:
        self._substitutes = {substitute.__base__: substitute for substitute in substitutes}

    def __getitem__(self, part: type[Part]) -> type[Part]:
        return cast("type[Part]", self._substitutes.get(part, part))
