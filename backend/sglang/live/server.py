"""SGLang's own launcher, in a process where a CPU can run it. `boot.py` writes its job.

Nothing here touches the scheduler, the caches, the sessions or the tokenizer manager. It stands in
for missing packages and kernels, and lifts the checks that keep a mode to a GPU.
"""

import gc
import importlib
import json
import multiprocessing
import pkgutil
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

from slotsim.backend import bytecode
from slotsim.backend.cache import cache_root
from slotsim.backend.sglang import machine, shortcuts, source, stubs


def main() -> None:
    job = json.loads(sys.stdin.readline())
    if job["engine_folder"]:
        folder = Path(job["engine_folder"])
        bytecode.keep_for(folder, is_ours=folder.is_relative_to(cache_root()))
        sys.path.insert(0, str(folder))
    gc.disable()
    _import_sglang(job["model_module"])
    gc.freeze()
    gc.enable()
    stubs.Stub.calls_refused = True
    # A spawned scheduler would import all of it again, and without what is put in here.
    multiprocessing.set_start_method("fork")
    vars(multiprocessing)["set_start_method"] = machine.nothing
    arguments = source.find("server_args:prepare_server_args")(job["arguments"])
    importlib.import_module("sglang.launch_server").run_server(arguments)


def _import_sglang(model_module: str) -> None:
    machine.set_environment("cpu")
    warnings.simplefilter("ignore")
    # FastAPI inspects the classes of the routes, so it must not be given placeholders.
    vars(shortcuts)["DEFERRED"] = [each for each in shortcuts.DEFERRED if "openai" not in each]
    shortcuts.install("cpu")
    shortcuts.shorten_transformers()
    stubs.install("cpu")
    # Older releases have a missing package's class as a field of one of their requests.
    setattr(stubs.Stub, "__get_pydantic_core_schema__", lambda *_: {"type": "any"})  # noqa: B010
    from slotsim.backend.sglang.live import kernels, weights

    kernels.register_operators()
    _list_only_one_model(model_module)
    for name in ("entrypoints.http_server", "managers.tp_worker", f"models.{model_module}"):
        importlib.import_module(f"sglang.srt.{name}")
    kernels.install()
    source.replace("model_loader.loader:initialize_dummy_weights", weights.draw, required=True)
    source.replace("managers.load_snapshot:shm_path_for", _in_scratch_folder)
    _lift_platform_checks()


def _list_only_one_model(name: str) -> None:
    """The registry would import every model that SGLang has."""
    list_all = pkgutil.iter_modules

    def list_some(path: Any = None, prefix: str = "") -> list[pkgutil.ModuleInfo]:
        is_models = prefix == "sglang.srt.models."
        return [
            each for each in list_all(path, prefix) if not is_models or each.name == prefix + name
        ]

    vars(pkgutil)["iter_modules"] = list_some


def _in_scratch_folder(name: str) -> str:
    """A server that is killed would leave this file in /dev/shm."""
    return str(Path(tempfile.gettempdir(), f"loads-{Path(name).name}"))


def _lift_platform_checks() -> None:
    machine.allow_extra_buffer()
    machine.drop_pinned_memory()
    source.replace("arg_groups.speculative_hook:_disable_overlap_schedule_for_cpu", machine.nothing)
    # Without AMX this would leave the backend whose kernels we have. A list holds it already.
    fall_back = source.find("arg_groups.overrides:_attention_backend_platform_fallbacks")
    fall_back.__code__ = _keep.__code__


def _keep(view: object) -> dict[str, Any]:
    return {}


if __name__ == "__main__":
    main()
