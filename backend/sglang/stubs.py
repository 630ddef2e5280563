"""Stand-ins for the missing packages that SGLang imports and its slot code never uses.

While SGLang is being imported a stub accepts anything, since decorators and base classes must
work. While an engine runs, calling one is an error: a silent no-op could pass for a result.
"""

import asyncio
import dis
import functools
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from types import FrameType, FunctionType, ModuleType
from typing import Any, ClassVar, NoReturn

from slotsim.errors import Uncheckable

_NEEDED_EVEN_IF_OPTIONAL = {"sgl_kernel", "triton", "torchvision", "tvm_ffi"}
"""SGLang guards some imports of these, but not all, and a module is absent for all or for none."""

_UNUSED_MODULES = {"sglang.srt.multimodal.exact_gpu_image_preprocess"}
"""SGLang's own, which need a real torchvision as soon as they are imported."""


class Stub(type):
    """A class that has every attribute. Real classes may derive from one and work as usual."""

    calls_refused: ClassVar[bool] = False

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__") or not _is_stub(cls):
            raise AttributeError(name)
        return _attach(cls, cls.__qualname__, name)

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        if not _is_stub(cls):
            return super().__call__(*arguments, **keywords)
        if len(arguments) == 1 and not keywords and isinstance(arguments[0], FunctionType):
            return arguments[0]
        if Stub.calls_refused and not _is_importing(sys._getframe(1)):
            raise Uncheckable(
                f"SGLang called {cls.__qualname__}, which is not installed. "
                "Install it, or leave out the setting that needs it."
            )
        return _make(f"{cls.__qualname__}()")

    def __getitem__(cls, _: object) -> Any:
        return cls

    def __iter__(cls) -> Iterator[Any]:
        return iter(())


def _is_stub(kind: type) -> bool:
    return "_slotsim_stub" in vars(kind)


def _make(name: str) -> Stub:
    return Stub(name.rpartition(".")[2], (), {"_slotsim_stub": True, "__qualname__": name})


def _attach(owner: object, owner_name: str, name: str) -> Stub:
    stub = _make(f"{owner_name}.{name}")
    setattr(owner, name, stub)
    return stub


def _is_importing(frame: FrameType | None) -> bool:
    while frame is not None:
        if frame.f_code.co_name == "_call_with_frames_removed":
            return True
        frame = frame.f_back
    return False


class _StubModule(ModuleType):
    __version__ = "3.6.0"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _attach(self, self.__name__, name)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Last on `sys.meta_path`, so it is asked only for what is missing."""

    def __init__(self) -> None:
        self._packages: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        package = name.partition(".")[0]
        if package not in self._packages:
            if package != name or not _sglang_needs(package, sys._getframe(1)):
                return None
            self._packages.add(package)
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def take_over(self, package: str) -> None:
        self._packages.add(package)
        spec = importlib.machinery.ModuleSpec(package, self, is_package=True)
        sys.modules[package] = importlib.util.module_from_spec(spec)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _StubModule(spec.name)

    def exec_module(self, module: Any) -> None:
        if module.__name__ == "uvloop":
            module.EventLoopPolicy = asyncio.DefaultEventLoopPolicy
        elif module.__name__ == "triton":
            module.runtime = importlib.import_module("triton.runtime")
            module.runtime.driver.active.get_current_target = _no_driver
            module.jit = _jit
            module.cdiv = lambda count, size: -(-count // size)
            module.next_power_of_2 = lambda count: 1 << max(count - 1, 0).bit_length()


class _Kernel:
    """A launch, `kernel[grid](...)`, must not look like an error of SGLang's."""

    def __init__(self, function: FunctionType) -> None:
        functools.update_wrapper(self, function)
        self.fn = function

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.fn(*arguments, **keywords)

    def __getitem__(self, grid: object) -> NoReturn:
        raise Uncheckable(
            f"SGLang launched the Triton kernel {self.fn.__name__}, which slotsim has no stand-in "
            "for. Leave out the setting that needs it, or replace the kernel in a plugin."
        )


def _jit(function: FunctionType | None = None, **_: object) -> Any:
    return _Kernel if function is None else _Kernel(function)


def _no_driver() -> None:
    raise RuntimeError("Triton is not installed")


def _sglang_needs(package: str, frame: FrameType) -> bool:
    """Whether this is an import by SGLang that it cannot do without."""
    while frame.f_back is not None and "importlib" in frame.f_code.co_filename:
        if frame.f_code.co_name == "find_spec":
            return False  # A probe for what is installed must get the true answer.
        frame = frame.f_back
    if not frame.f_globals.get("__name__", "").startswith("sglang"):
        return False
    if package in _NEEDED_EVEN_IF_OPTIONAL:
        return True
    handlers = dis.Bytecode(frame.f_code).exception_entries  # type: ignore[attr-defined]
    return not any(entry.start <= frame.f_lasti < entry.end for entry in handlers)


def install(device: str) -> None:
    """Call before SGLang is imported."""
    # These libraries remember what is installed when first asked, so ask before any stub exists.
    triton_probe = importlib.import_module("torch.utils._triton")
    triton_probe.has_triton_package()
    triton_probe.has_triton()
    if not importlib.import_module("transformers.utils.import_utils").is_torchvision_available():
        sys.modules.update({name: _StubModule(name) for name in _UNUSED_MODULES})
    _allow_known_model_types()
    finder = _Finder()
    if device == "cpu" and importlib.util.find_spec("sgl_kernel") is not None:
        # The usual build is for GPUs: it lacks the CPU kernels that SGLang imports by name.
        finder.take_over("sgl_kernel")
    sys.meta_path.append(finder)


def _allow_known_model_types() -> None:
    """Older releases register model types that a newer transformers already has."""
    registry = importlib.import_module("transformers").AutoConfig
    register = registry.register
    registry.register = staticmethod(
        lambda model_type, config, exist_ok=False: register(model_type, config, exist_ok=True)
    )
