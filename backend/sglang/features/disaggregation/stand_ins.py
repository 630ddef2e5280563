"""Put the wire under SGLang's connection code. Only its disaggregation modules see any of it."""

import concurrent.futures
import functools
import threading
from types import SimpleNamespace
from typing import Any

import torch
import zmq

from slotsim.backend.sglang import device, signals, source
from slotsim.backend.sglang.features.disaggregation import control, engine, threads
from slotsim.backend.sglang.features.disaggregation.threads import Over
from slotsim.backend.sglang.features.disaggregation.wire import BOOTSTRAP_PORT, HOSTS
from slotsim.backend.sglang.machine import nothing
from slotsim.scenarios.events import Side

_COMMON, _MOONCAKE = "disaggregation.common.conn", "disaggregation.mooncake.conn"
_ENGINES = "distributed.device_communicators.mooncake_transfer_engine"


@functools.cache
def install() -> None:
    """Call before the first pair is built. One server has no need of these modules."""
    http, time = control.Http(), threads.Time()
    routes = SimpleNamespace(add_route=nothing, add_post=nothing, add_get=nothing)
    futures = Over(
        concurrent.futures, ThreadPoolExecutor=threads.Executor, as_completed=threads.as_completed
    )
    shared = {
        "threading": Over(
            threading, Thread=threads.Thread, Event=signals.Event, Condition=signals.Condition
        ),
        "concurrent": SimpleNamespace(futures=futures),
        "zmq": Over(zmq, Context=control.Socket),
        "time": time,
    }
    for module in (_COMMON, _MOONCAKE, "disaggregation.common.utils"):
        for name, stand_in in shared.items():
            if hasattr(source.module(module), name):
                setattr(source.module(module), name, stand_in)
    # Without any one of these, SGLang would open a real socket.
    for place, stand_in in {
        f"{_COMMON}:zmq": shared["zmq"],
        f"{_COMMON}:requests": Over(
            http, Session=control.Http, adapters=SimpleNamespace(HTTPAdapter=nothing)
        ),
        f"{_COMMON}:web": SimpleNamespace(
            Application=lambda: SimpleNamespace(router=routes),
            Response=control.reply,
            json_response=control.reply,
        ),
        f"{_COMMON}:get_local_ip_auto": lambda *_, **__: HOSTS[_side()],
        f"{_COMMON}:get_zmq_socket_on_host": lambda *_, **__: (1, control.Socket(_side())),
        f"{_COMMON}:CommonKVReceiver._ctx": control.Socket(),
        f"{_COMMON}:CommonKVBootstrapServer._run_server": nothing,
        f"{_MOONCAKE}:get_mooncake_transfer_engine": engine.TransferEngine,
    }.items():
        source.replace(place, stand_in, required=True)
    source.replace("disaggregation.prefill:time", time)
    source.wrap(f"{_ENGINES}:maybe_init_shared_mooncake_transfer_engine", around=nothing)
    source.wrap("disaggregation.common.utils:FastQueue.get", around=engine.take_chunk)
    source.replace(f"{_MOONCAKE}:FAILED_SESSION_RECOVERIES", SimpleNamespace(inc=nothing))
    _take_cuda_paths()


def bootstrap_server() -> Any:
    return source.find(f"{_COMMON}:CommonKVBootstrapServer")(HOSTS["prefill"], BOOTSTRAP_PORT)


def _side() -> Side:
    return "prefill" if device.current().lanes.actor.server == "prefill" else "decode"


def _take_cuda_paths() -> None:
    # From 1.0.1, a decode server with CUDA tells prefill where to write a turn later.
    with_cuda = Over(torch, cuda=Over(torch.cuda, is_available=lambda: True))
    source.replace("disaggregation.decode:torch", with_cuda, required=True)
    for module in ("prefill", "decode"):
        place = f"disaggregation.{module}:kv_to_page_indices"
        source.replace(place, source.wrapped(source.find(place), _read_back), required=True)


def _read_back(real: source.Function, *arguments: Any, **keywords: Any) -> Any:
    """It brings slot ids to the host, which on a GPU waits for the current stream."""
    gpu = device.current()
    gpu.wait(gpu.stream().record_event())
    return real(*arguments, **keywords)
