"""What the connection code takes from `zmq`, `requests` and `aiohttp`. No socket is opened."""

import json
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from zmq.error import Again

from slotsim.backend.sglang import frames, source
from slotsim.backend.sglang.features.disaggregation.wire import HOSTS, Wire, own_errors_kept
from slotsim.backend.sglang.machine import nothing
from slotsim.scenarios.events import Side

_HANDLERS = {"/route": "_handle_route", "/health": "_handle_health_check"}


class Unreachable(frames.StandInError, ConnectionError):
    """`requests` raises when it gets no connection."""


class Socket:
    """A server's inbox, or the way to one. It is also the context that makes more of them."""

    setsockopt = set = close = staticmethod(nothing)

    def __init__(self, side: Side = "prefill") -> None:
        self._side = side

    def socket(self, _: int) -> "Socket":
        return Socket()

    get_monitor_socket = socket

    def connect(self, endpoint: str) -> None:
        self._side = "prefill" if urlsplit(endpoint).hostname == HOSTS["prefill"] else "decode"

    def send_multipart(self, parts: Sequence[Any], *_: object, **__: object) -> None:
        with own_errors_kept():
            Wire.newest.send(self._side, [bytes(part) for part in parts])

    def recv_multipart(self, flags: int = 0) -> list[bytes]:
        if flags:  # Only a monitor is asked without blocking, and no connection is ever lost.
            raise Again
        return Wire.newest.inboxes[self._side].get()


def reply(data: object = None, text: str = "", status: int = 200, **_: object) -> Any:
    return SimpleNamespace(status_code=status, text=text, json=lambda: _through_json(data))


def _through_json(data: object) -> Any:
    return json.loads(json.dumps(data))


class Http:
    """A session that calls the handlers of SGLang's own bootstrap server."""

    mount = close = staticmethod(nothing)

    def get(self, url: str, **_: object) -> Any:
        with own_errors_kept():
            failure = Wire.newest.look_up() if urlsplit(url).path == "/route" else None
        if failure is None:
            return _handle("GET", url, None)
        if failure.how == "error":
            raise Unreachable("the look-up got no connection, as the scenario asked")
        return reply(text="the look-up failed, as the scenario asked", status=503)

    def put(self, url: str, json: object = None, **_: object) -> Any:
        return _handle("PUT", url, json)

    def post(self, url: str, json: object = None, **_: object) -> Any:
        if urlsplit(url).path != "/generate":
            return _handle("POST", url, json)
        with own_errors_kept():
            return reply(status=Wire.newest.router.rebootstrap(_through_json(json)))


def _handle(method: str, url: str, body: object) -> Any:
    async def read() -> Any:
        return _through_json(body)

    parts = urlsplit(url)
    request = SimpleNamespace(method=method, query=dict(parse_qsl(parts.query)), json=read)
    with own_errors_kept():
        handler = getattr(Wire.newest.bootstrap_server, _HANDLERS[parts.path])
        try:
            handler(request).send(None)
        except StopIteration as done:
            return done.value
        raise source.unknown_layout(f"its bootstrap server waits for something in {parts.path}")
