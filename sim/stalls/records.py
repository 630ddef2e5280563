"""What is known of a stall."""

from msgspec import Struct


class Test(Struct, frozen=True, kw_only=True):
    """A test in the engine's source, as it went in the last turn."""

    site: str
    function: str
    source: str
    """On one line, such as `needed >= self.remaining`."""
    numbers: str
    """The same with the values that it had, such as `40 >= 32`."""
    outcome: bool
    terms: tuple[str, ...] = ()
    """What its sides were made of, such as `needed = tokens + self.page_size = 24 + 16`."""


class Share(Struct, frozen=True, kw_only=True):
    """What one holder has of a pool."""

    holder: str
    """Such as `held by session chat`, or `cached and locked by request a`."""
    count: int


class Holdings(Struct, frozen=True, kw_only=True):
    """Who has a pool's ids."""

    pool: str
    size: int
    free: int
    evictable: int
    """Cached, and locked by nobody."""
    held: tuple[Share, ...]
    tokens_per_id: int = 1


class Wait(Struct, frozen=True, kw_only=True):
    request: str
    test: Test | None
    """The test that refuses it. None if the last turn showed none."""
    earlier: tuple[Test, ...] = ()
    """The tests that it had failed before that one, in their order."""
    behind: tuple[str, ...] = ()
    """The other requests that never finish."""
    pools: tuple[Holdings, ...] = ()
    """The one that it most likely waits for comes first."""

    @property
    def key(self) -> str:
        """Stalls at different tests have different causes. It has no line, and no number."""
        return f"{self.test.function}: {self.test.source}" if self.test else ""
