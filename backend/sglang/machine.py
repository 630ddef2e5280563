"""Take away what SGLang's scheduler expects of its machine: sockets, threads, a GPU platform."""

import collections
import functools
import os
from types import SimpleNamespace
from typing import Any

from slotsim.backend.sglang import groups, source


class Socket:
    """One direction of a ZeroMQ channel, as a queue of objects."""

    def __init__(self) -> None:
        self.queue: collections.deque[Any] = collections.deque()

    def recv_pyobj(self, flags: int = 0) -> Any:
        if not self.queue:
            raise _would_block()
        return self.queue.popleft()

    def send_pyobj(self, message: object, *_: object, **__: object) -> None:
        self.queue.append(message)

    def poll(self, *_: object, **__: object) -> int:
        return len(self.queue)


@functools.cache
def _would_block() -> type[Exception]:
    """Each turn of the loop meets one, and ZeroMQ's own imports two modules as it is made."""
    again = source.module("managers.scheduler_components.request_receiver").zmq.Again
    return type("Again", (again,), {"__init__": Exception.__init__, **vars(again())})


def set_environment(device: str) -> None:
    """Call before torch is imported."""
    os.environ.update(
        HF_HUB_OFFLINE="1",
        TRANSFORMERS_VERBOSITY="error",
        RUST_BACKTRACE="0",
        SGLANG_USE_PICKLE_IPC="1",
        SGLANG_RUST_BUILD_MODE=os.environ.get("SGLANG_RUST_BUILD_MODE", "never"),
        GLOO_SOCKET_IFNAME="lo0" if os.uname().sysname == "Darwin" else "lo",
    )
    if device == "cpu":
        os.environ.update(SGLANG_USE_CPU_ENGINE="1", CUDA_VISIBLE_DEVICES="")


def install(device: str) -> None:
    channels = "managers.scheduler_components.ipc_channels"
    # Each "address" in the engine's PortArgs is already a Socket.
    source.replace(
        f"{channels}:get_zmq_socket", lambda _, __, address, *___, **____: address, required=True
    )
    source.replace(f"{channels}:zmq", SimpleNamespace(Context=nothing, PULL=0, PUSH=1, DEALER=2))
    for place in (
        "managers.scheduler:create_load_snapshot_writer",
        "managers.scheduler:create_scheduler_watchdog",
        "distributed.bootstrap:_bind_threads_if_cpu",
        "arg_groups.speculative_hook:_disable_overlap_schedule_for_cpu",
    ):
        source.replace(place, nothing)
    source.replace(
        "model_executor.model_runner:ModelRunner.init_threads_binding",
        lambda runner: setattr(runner, "local_omp_cpuid", None),
    )
    groups.install(device)
    _drop_profiler_spans()
    _list_fields_once()
    if device == "cpu":
        _avoid_triton()
        allow_extra_buffer()
        drop_pinned_memory()
        _zero_tables_lazily()
        _ask_for_cores_once()


def nothing(*_: object, **__: object) -> None:
    return None


def _drop_profiler_spans() -> None:
    """Each is two calls through torch's dispatcher, even while no profiler runs."""
    import torch

    span: Any = torch.profiler.record_function
    span.__enter__, span.__exit__ = lambda entered: entered, nothing


def _list_fields_once() -> None:
    """Each start asks for the server arguments' fields, and msgspec evaluates all their types."""
    import msgspec

    fields, of_class = msgspec.structs.fields, functools.cache(msgspec.structs.fields)
    msgspec.structs.fields = lambda kind: (  # type: ignore[assignment]
        of_class(kind) if isinstance(kind, type) else fields(kind)
    )


def _ask_for_cores_once() -> None:
    """Before 0.5.23, each start of a scheduler runs `lscpu` ten times."""
    if source.locate(place := "utils.common:parse_lscpu_topology"):
        source.replace(place, functools.cache(source.find(place)))


def _avoid_triton() -> None:
    from slotsim.backend.sglang import page_kernels

    # From 0.5.22 this allocator has a path of its own for a CPU, and never launches them.
    page_kernels.put_into("mem_cache.allocator.paged")
    # Some features insist on an attention backend whose mere name picks kernels with torch twins.
    for module in ("mem_cache.allocation", "model_executor.forward_batch_info"):
        source.replace(f"{module}:support_triton", lambda _: False)
    twin = source.find("mem_cache.allocation:get_last_loc_torch")
    source.replace("mem_cache.allocation:get_last_loc_triton", twin)


def allow_extra_buffer() -> None:
    """SGLang refuses `extra_buffer` on a CPU for want of kernels, which the stand-in replaces."""
    hook = source.module("arg_groups.mamba_hook")
    if source.locate(test := "arg_groups.mamba_hook:_platform_supports_mamba_cache_extra_buffer"):
        source.replace(test, lambda: True)
    elif hook is not None:
        hook.get_platform = functools.partial(_PlatformWithKernels, hook.get_platform)

    def around(real: source.Function, *arguments: Any, **keywords: Any) -> Any:
        server_args = source.module("server_args")
        is_xpu, server_args.is_xpu = server_args.is_xpu, lambda: True
        try:
            return real(*arguments, **keywords)
        finally:
            server_args.is_xpu = is_xpu

    place = "server_args:ServerArgs._validate_mamba_extra_buffer"
    source.wrap(place, around=around, required=False)


class _PlatformWithKernels:
    is_xpu = True

    def __init__(self, get_platform: source.Function) -> None:
        self._platform = get_platform()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._platform, name)


def drop_pinned_memory() -> None:
    """Without a GPU driver torch cannot pin memory. Pinning copies, so the stand-in does too."""
    import torch

    def unpinned(make: source.Function) -> source.Function:
        @functools.wraps(make)
        def wrapper(*arguments: Any, pin_memory: bool = False, **keywords: Any) -> Any:
            if keywords.get("device") == "cuda":
                keywords["device"] = "cpu"  # Older Mamba pools name it for their draft buffers.
            return make(*arguments, **keywords)

        return wrapper

    torch.Tensor.pin_memory = lambda tensor, *_, **__: tensor.clone()  # type: ignore[method-assign]
    for name in ("tensor", "empty", "zeros"):
        setattr(torch, name, unpinned(getattr(torch, name)))


def _zero_tables_lazily() -> None:
    """A token table can have 2,048 rows, of which a run uses a few. Unlike torch's, NumPy's zeros
    take no time or memory until they are written."""
    import numpy as np
    import torch

    zeros = torch.zeros

    @functools.wraps(zeros)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        is_table = (
            len(arguments) == 1 and isinstance(arguments[0], tuple) and len(arguments[0]) == 2
        )
        if is_table and keywords == {"dtype": torch.int32, "device": "cpu"}:
            table = torch.from_numpy(np.zeros(arguments[0], np.int32))
            # The sync check watches torch's calls, and must see this one name its device.
            if not torch.overrides.has_torch_function((table,)):
                return table
        return zeros(*arguments, **keywords)

    torch.zeros = wrapper
