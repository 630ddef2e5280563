"""The server that a launch command or a log describes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from msgspec import Struct

from slotsim.backend import registry
from slotsim.errors import SlotsimError
from slotsim.scenarios.logs import Reading, models, read_logs
from slotsim.scenarios.logs.dialect import Dialect
from slotsim.scenarios.logs.models import Served
from slotsim.scenarios.settings import Model, pools_of


class Server(Struct, frozen=True):
    reading: Reading
    dialect: Dialect
    served: Served
    forced: Mapping[str, Any]
    """What `--set` holds, which wins over the file."""


def read_server(
    paths: Sequence[str], forced: Mapping[str, Any], tested: str | None = None
) -> Server:
    """From one file, or from a prefill and a decode server's."""
    reading = read_logs(paths, registry.dialects(tested))
    boot = reading.boot
    dialect = next(each for each in registry.dialects() if each.title == reading.engine)
    if boot.engine:
        raise SlotsimError(
            f"{reading.name} is {boot.engine}'s, and --like reads {dialect.title}'s."
        )
    if not (boot.config or boot.other_arguments or boot.unread_arguments or boot.words):
        raise SlotsimError(
            f"{reading.name} has no command that launches {dialect.title}, and none of its "
            "start-up lines. Give the script or compose file that starts the server, or its log."
            + "".join(f"\n{note}" for note in boot.notes)
        )
    served = _served(reading, dialect, Path(paths[0]).parent, forced)
    return Server(reading, dialect, served, forced)


def _served(reading: Reading, dialect: Dialect, folder: Path, forced: Mapping[str, Any]) -> Served:
    boot = reading.boot
    paths = [boot.words[key] for key in dialect.model_words if key in boot.words]
    named = next(filter(None, map(models.from_name, paths)), None)
    if "model" in forced:
        is_same = named and named.kind == forced["model"]
        return Served(forced["model"], "--set", named.family if named and is_same else "")
    local = (models.from_config(path, [Path(), folder]) for path in paths[:1])
    found = next(filter(None, local), named)
    # A log shows which pools there are, but not what a row of KV is like. A paste may miss a pool.
    shown = set(boot.pools_shown)
    if found and (
        shown == {*pools_of(found.kind)} or not shown or {"kv"} < shown < {*pools_of(found.kind)}
    ):
        return found
    if boot.model and boot.pools_shown:
        return Served(boot.model, "the pools in the log", "")
    name = Path(paths[0]).name[:80] if paths else ""
    why = (
        f"{name} is no folder here with a config.json, and its name does not tell"
        if name
        else "it names no model"
    )
    kinds = ", ".join(get_args(Model))
    hint = f" Its flags suggest {boot.model}." if boot.model else ""
    raise SlotsimError(
        f"cannot tell which kind of model {reading.name} serves: {why}. "
        f"Add --set model=KIND, with one of {kinds}.{hint}"
    )
