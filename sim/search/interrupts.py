"""Hold Ctrl-C back while a campaign's state is half-changed."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    handlers = [signal.signal(each, lambda number, _: held.append(number)) for each in _SIGNALS]
    try:
        yield
    finally:
        for each, handler in zip(_SIGNALS, handlers, strict=True):
            signal.signal(each, handler)
    if held:
        signal.raise_signal(held[0])
