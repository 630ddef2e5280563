"""The workers that single calls use, kept from one call to the next."""

import atexit
import os
from collections.abc import Callable
from typing import TypeVar

from slotsim.backend.code import code_of
from slotsim.backend.loading import load, needs_own_process
from slotsim.backend.protocol import Engine, Target
from slotsim.errors import SlotsimError, internal_error
from slotsim.sim.workers.inline import InlineWorkers
from slotsim.sim.workers.local import LocalWorkers
from slotsim.sim.workers.protocol import Job, Lost, Workers, call

Value = TypeVar("Value")

KEPT_HOSTS = 3
"""How many imported engines stay ready for the next call. Each can take 500 MB."""

_hosts: dict[Target, LocalWorkers] = {}
_adopted: dict[Target, Engine] = {}


def adopt(target: Target, engine: Engine) -> None:
    """Use the engine that this process has loaded. A host of its own would lack the mutant."""
    _adopted[target] = engine


def perform(target: Target, work: Callable[[Engine], Value], timeout_s: float) -> Value | Lost:
    """Call `work` with the target's engine. For one in another process it must pickle."""
    try:
        return call(workers_for(target), Job(work, timeout_s))
    except KeyboardInterrupt:
        close_kept_workers()
        raise
    except SlotsimError:
        raise
    except (Exception, SystemExit) as error:  # A backend's sys.exit(0) must not be ours.
        raise internal_error(error) from error


def workers_for(target: Target) -> Workers:
    """This process, unless the engine patches its own or is another version of one that is here."""
    if not needs_own_process(target):
        return InlineWorkers(target, load(target))
    engine = None if target.files else _adopted_engine(target)
    return kept_workers(target) if engine is None else InlineWorkers(target, engine)


def _adopted_engine(target: Target) -> Engine | None:
    for loaded, engine in _adopted.items():
        if loaded.backend == target.backend and code_of(loaded).root == code_of(target).root:
            # A test that names no plugin or check takes those of the command.
            is_loaded = set(target.plugins) <= set(loaded.plugins)
            if (
                is_loaded
                and target.device == loaded.device
                and target.check in (None, loaded.check)
            ):
                return engine
            raise SlotsimError(
                "this test asks for a device, a check or a plugin that the engine under mutation "
                "lacks. Give slotsim mutate the same --device, --check and --plugin."
            )
    return None


def kept_workers(target: Target) -> LocalWorkers:
    """A worker for this target that outlives the call, so that the import is paid for once."""
    workers = _hosts.pop(target, None) or LocalWorkers(target)
    _hosts[target] = workers
    while len(_hosts) > KEPT_HOSTS:
        _hosts.pop(next(iter(_hosts))).close()
    return workers


@atexit.register
def close_kept_workers() -> None:
    while _hosts:
        _hosts.popitem()[1].close()


os.register_at_fork(after_in_child=_hosts.clear)
