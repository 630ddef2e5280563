"""Find the file of a module, and the module of a path in a patch, without importing either."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path, PurePosixPath

from slotsim.backend import registry
from slotsim.backend.code import code_of
from slotsim.backend.protocol import Target
from slotsim.backend.releases import locate
from slotsim.errors import SlotsimError

OUR_ROOT = Path(__file__).resolve().parents[2]
_OUR_PACKAGES = ("scenarios", "invariants", "backend", "sim", "reports")


def file_of(module: str, engine: str | None) -> Path | None:
    """Where the module's file is or would be. A package is `NAME.__init__`."""
    top, *rest = module.split(".")
    if top == "slotsim" and rest and rest[0] in _OUR_PACKAGES:
        return OUR_ROOT.joinpath(*rest).with_suffix(".py")
    record = next((each for each in registry.records() if each.package == top), None)
    if record and record.releases and (folder := locate(record, engine)) is not None:
        return folder.joinpath(top, *rest).with_suffix(".py")
    if not top.isidentifier() or top in sys.stdlib_module_names:
        return None
    spec = importlib.util.find_spec(top) or importlib.machinery.PathFinder.find_spec(
        top, [str(Path.cwd())]
    )
    if spec is None:
        return None
    if not spec.submodule_search_locations:
        return Path(spec.origin) if spec.origin and not rest else None
    return Path(next(iter(spec.submodule_search_locations)), *rest).with_suffix(".py")


def module_of(path: str, engine: str | None, *, new: bool = False) -> str | None:
    """The module that a path from a checkout's top names. Only a `new` one may have no file."""
    parts = PurePosixPath(path).with_suffix("").parts
    if ".." in parts:
        return None
    packages = {record.package for record in registry.records()}
    if found := [index for index, part in enumerate(parts[:-1]) if part in packages]:
        last = found[-1]
        is_our_adapter = parts[last - 1 : last] == ("backend",)
        if not is_our_adapter:
            return ".".join(parts[last:])
    names = [".".join(parts[start:]) for start in range(len(parts))]
    ours = [f"slotsim.{name}" for name in names if name.split(".")[0] in _OUR_PACKAGES]
    # From the shortest name up, since any folder under the working one imports as a namespace.
    for name in (*ours, *reversed(names)):
        file = file_of(name, engine)
        if file is not None and (file.is_file() or (new and file.parent.is_dir())):
            return name
    return None


def beside(module: str, path: str, other_path: str) -> str | None:
    """The module at `other_path`, given the one at `path`. Neither file need be there."""
    root = PurePosixPath(path).parts[: -len(shown_path(module).split("/"))]
    parts = PurePosixPath(other_path).with_suffix("").parts
    if parts[: len(root)] != root or not other_path.endswith(".py") or ".." in parts:
        return None
    is_ours = not shown_path(module).startswith("slotsim/") and module.startswith("slotsim.")
    return ".".join(("slotsim",) * is_ours + parts[len(root) :])


def text_of(module: str, engine: str | None) -> str:
    """Its source, or nothing if it has no file."""
    file = file_of(module, engine)
    if file is None or not file.is_file():
        return ""
    try:
        return decoded(file.read_bytes(), str(file))
    except OSError as error:
        raise SlotsimError(f"cannot read {file}: {error.strerror}.") from None


def decoded(data: bytes, name: str) -> str:
    """As Python reads it, which is by its `coding` line."""
    try:
        return importlib.util.decode_source(data)
    except (SyntaxError, UnicodeDecodeError) as error:
        raise SlotsimError(f"{name} is not Python source that can be read: {error}") from None


def is_in_package(module: str, engine: str | None) -> bool:
    """Whether it is under an `__init__.py`. Any folder imports, but that alone is no package."""
    file, depth = file_of(module, engine), module.count(".")
    if module.endswith(".__init__") or module.startswith("slotsim."):
        return True
    return file is not None and any(
        (folder / "__init__.py").is_file() for folder in file.parents[:depth]
    )


def of_backend(backend: str, engine: str | None) -> set[str]:
    """The module that `--backend` loads."""
    where = backend.rpartition(":")[0]
    if not where:
        return {each.load.__module__ for each in registry.records() if each.name == backend}
    return {module_of(where, engine) or Path(where).stem} if where.endswith(".py") else {where}


def checkout_of(target: Target) -> Path:
    """A folder in the engine's checkout, or else the one that the user is in."""
    package = registry.record_of(target).package
    return code_of(target).root / package if package else Path.cwd()


def shown_path(module: str) -> str:
    """The module's path as findings give it."""
    parts = module.split(".")
    if parts[0] == "slotsim" and parts[1:2] and parts[1] in _OUR_PACKAGES:
        parts = parts[1:]
    return "/".join(parts) + ".py"


def is_test(path: str) -> bool:
    *folders, name = PurePosixPath(path).parts
    return (
        name.startswith("test_")
        or name.endswith("_test.py")
        or name == "conftest.py"
        or bool({"test", "tests"} & set(folders))
    )
