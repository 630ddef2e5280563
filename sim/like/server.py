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
from slotsim.scenarios.logs.pairs import servers_of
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
    served = _served(reading, dialect, [Path(path).parent for path in paths], forced)
    return Server(reading, dialect, served, forced)


def _served(
    reading: Reading, dialect: Dialect, folders: Sequence[Path], forced: Mapping[str, Any]
) -> Served:
    boot = reading.boot
    each = [
        [one.words[key] for key in dialect.model_words if key in one.words]
        for one in servers_of(boot)
    ]
    paths = [path for own in each for path in own]
    named = next(filter(None, map(models.from_name, paths)), None)
    if "model" in forced:
        is_same = named and named.kind == forced["model"]
        return Served(forced["model"], "--set", named.family if named and is_same else "")
    families = (next(filter(None, map(models.from_name, own)), None) for own in each)
    if len(named_kinds := sorted({one.kind for one in families if one})) > 1:
        raise SlotsimError(
            f"{reading.name} serve a {' and a '.join(named_kinds)} model, and a prefill and a "
            "decode server need the same. Check the files, or add --set model=KIND."
        )
    local = (models.from_config(own[0], [Path(), *folders]) for own in each if own)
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
