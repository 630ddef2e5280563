"""Let the adapter, and only the adapter, reach a renamed attribute by its published name.

SGLang's own code must still fail on the old name, or a rename that missed a caller would pass.
"""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from slotsim.backend.renames.outline import name_of, scope_of
from slotsim.backend.sglang import source
from slotsim.backend.sglang.layout import heirs
from slotsim.backend.sglang.layout.current import LAYOUT, module_of

_ADAPTER = f"{source.__package__}."
_seen: set[str] = set()
_hooked: set[object] = set()


def install(*, again: bool = False) -> None:
    """Reach the modules imported since the last call: SGLang imports many of them late."""
    places = [*LAYOUT.renamed, *LAYOUT.renamed.values(), *LAYOUT.lost]
    if not (places or LAYOUT.declared):
        return
    if again:
        _seen.clear()
    for place in LAYOUT.lost:
        with contextlib.suppress(ImportError):
            importlib.import_module(module_of(place))
    homes, owners = set(map(module_of, places)), {name_of(scope_of(each)) for each in places}
    owners |= {key.partition(".")[0] for key in LAYOUT.declared}
    new = {heir.partition(".")[0] for heir in LAYOUT.declared.values() if isinstance(heir, str)}
    for module in source.loaded_modules():
        if module.__name__ not in _seen and (LAYOUT.declared or module.__name__ in homes):
            _seen.add(module.__name__)
            is_home = module.__name__ in homes or not new.isdisjoint(vars(module))
            if is_home and module not in _hooked:
                _hook_module(module)
            for kind in _classes_of(module):
                is_owner = kind.__name__ in owners or (new and _mentions(kind, new))
                if is_owner and kind not in _hooked:
                    _hook_class(kind)


def _classes_of(module: ModuleType) -> Iterator[type]:
    for value in list(vars(module).values()):
        if issubclass(type(value), type) and vars(value).get("__module__") == module.__name__:
            yield value


def _mentions(kind: type, names: set[str]) -> bool:
    members = vars(kind)
    codes = (each.__code__ for each in members.values() if type(each) is FunctionType)
    words = (members, members.get("__annotations__", ()), *(code.co_names for code in codes))
    return not all(map(names.isdisjoint, words))


def _hook_module(module: ModuleType) -> None:
    own = vars(module).get("__getattr__")

    def wrapper(name: str) -> Any:
        if _is_ours() and (found := heirs.heir_of(module, name)):
            return getattr(*found)
        return own(name) if own else object.__getattribute__(module, name)

    vars(module)["__getattr__"] = wrapper
    _hooked.add(module)


def _hook_class(kind: Any) -> None:
    """The hooks are called `wrapper`, so that an error which passes through them is SGLang's."""
    kind.__getattr__, kind.__setattr__ = _getter(kind), _setter(kind)
    _hooked.add(kind)


def _getter(kind: Any) -> Callable[..., Any]:
    own = vars(kind).get("__getattr__")

    def wrapper(owner: Any, name: str) -> Any:
        if _is_ours() and (read := _reader(owner, name)):
            return read()
        later = own.__get__(owner) if own else getattr(super(kind, owner), "__getattr__", None)
        # Looking again raises Python's own error, or that of the property which failed.
        return (later or owner.__getattribute__)(name)

    return wrapper


def _setter(kind: Any) -> Callable[..., Any]:
    own = vars(kind).get("__setattr__")

    def wrapper(owner: Any, name: str, value: object) -> Any:
        if _is_ours() and name not in dir(owner) and _reader(owner, name):
            holder, name = heirs.heir_of(owner, name) or (owner, name)
            if holder is not owner:
                return setattr(holder, name, value)
        return (own.__get__(owner) if own else super(kind, owner).__setattr__)(name, value)

    return wrapper


def _is_ours() -> bool:
    """Whether the adapter has asked. A base class's hook is called by its subclass's."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals is globals() and frame.f_code.co_name == "wrapper":
        frame = frame.f_back
    asker: str = frame.f_globals.get("__name__", "")
    return asker.startswith(_ADAPTER) and asker not in (source.__name__, heirs.__name__)


def _reader(owner: object, name: str) -> Callable[[], Any] | None:
    """A lost field would read as one that this release lacks, and its slots as a leak."""
    kind = type(owner)
    if key := LAYOUT.key_for(name, kind):
        heir = LAYOUT.declared[key]
        if callable(heir):
            return functools.partial(source.call_plugin, f"register_rename({key!r})", heir, owner)
        if heir is None:
            return None
    if found := heirs.heir_of(owner, name):
        holder, now = found
        if isinstance(holder, ModuleType):  # A method that has become a function.
            return lambda: getattr(holder, now).__get__(owner)
        return lambda: getattr(holder, now)
    classes = LAYOUT.class_names(kind)
    for old, guesses in LAYOUT.lost.items():
        if guesses and name_of(old) == name and name_of(scope_of(old)) in classes:
            raise source.missing(name, owner)
    return None
