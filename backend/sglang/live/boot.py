"""What a CPU can boot, how it is kept on loopback, and whose fault it is when it dies."""

import json
import os
import re
import sys
from pathlib import Path

from slotsim.backend.cache import cache_root
from slotsim.backend.live.process import LOOPBACK, free_port, tail_of
from slotsim.backend.live.serving import Boot, Booter, flags_of
from slotsim.backend.sglang.features.mamba import NO_TRACKING
from slotsim.backend.sglang.features.speculation import ALGORITHM, has_draft_model
from slotsim.backend.sglang.live import models
from slotsim.backend.sglang.live.launch import arguments_of, variables_of
from slotsim.errors import SlotsimError
from slotsim.scenarios.scenario import Scenario
from slotsim.scenarios.settings import AUTO, Config

_HTTP_MODULES = ("aiohttp", "fastapi", "meteorjson", "python_multipart", "uvicorn", "uvloop")
_SLOT_CODE = re.compile(r"/sglang/srt/(managers|mem_cache|session|speculative)/")
_PASSES_ON = re.compile(r"/sglang/srt/utils/|/torch/|/lib/python[\d.]+/(?!(site|dist)-packages/)")
"""Slot code may raise through these."""
_OF_THE_MACHINE = re.compile(r"^\S*(Import|NotFound|Memory|OS|NotImplemented)Error|CUDA|Errno")


def _obstacle(scenario: Scenario) -> str | None:
    sim, config = scenario.sim, scenario.config
    if sim.disaggregated:
        return "two servers"
    full = arguments_of(sim, config)
    obstacles = {
        "a host cache": scenario.has_host_cache,
        "several ranks": full.get("tp_size", 1) != 1,
        "a draft model": has_draft_model(full),
        f"{NO_TRACKING}, which has no flag": full.get(NO_TRACKING),
        "unified memory": full.get("enable_unified_memory"),
        "a state pool that is sized by a GPU's memory": "mamba" in sim.pools
        and full.get("max_mamba_cache_size", AUTO) == AUTO,
        f"the model kind {sim.model}": sim.model not in models.KINDS,
        "a window on the answer alone": sim.output_window,
        "speculation on a Mamba model": "mamba" in sim.pools and ALGORITHM in full,
    }
    return next((words for words, is_there in obstacles.items() if is_there), None)


def _modules(scenario: Scenario) -> tuple[str, ...]:
    """Triton is large and only for Linux, and the plainest server launches none of its kernels."""
    arguments = arguments_of(scenario.sim, scenario.config)
    has_drafts = ALGORITHM in arguments
    has_kernels = has_drafts or scenario.sim.model != "full" or arguments["page_size"] != 1
    return (*_HTTP_MODULES, *["triton"] * has_kernels, *["tvm_ffi", "ninja"] * has_drafts)


def _boot(scenario: Scenario, folder: Path, port: int, key: str) -> Boot:
    sim, model = scenario.sim, folder / "model"
    arguments = arguments_of(sim, scenario.config)
    model.mkdir()
    config = models.config_of(sim, int(arguments["context_length"]))
    (model / "config.json").write_text(json.dumps(config))
    # The plain backend has no window pool, and cannot verify drafts.
    is_plain = "swa" not in sim.pools and ALGORITHM not in arguments
    own: Config = {
        "model_path": str(model),
        "load_format": "dummy",
        "device": "cpu",
        "dtype": "float32",
        "attention_backend": "torch_native" if is_plain else "intel_amx",
        "grammar_backend": "none",
        "mem_fraction_static": 0.9,
        "random_seed": 0,
        "skip_tokenizer_init": True,
        "skip_server_warmup": True,
        "sleep_on_idle": True,
        "watchdog_timeout": 86400,
        "host": LOOPBACK,
        "port": port,
        "nccl_port": free_port(),
        "admin_api_key": key,
    }
    job = {"arguments": flags_of(arguments | own), "model_module": models.KINDS[sim.model].module}
    environment = _environment(folder) | variables_of(sim)
    return Boot(module=f"{__package__}.server", job=job, environment=environment)


def _environment(folder: Path) -> dict[str, str]:
    """None of the user's own settings of SGLang carry over, since some open ports."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SGL")}
    return inherited | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
        "OMP_NUM_THREADS": "1",
        "TRITON_INTERPRET": "1",
        "SGLANG_MAMBA_CONV_DTYPE": "float32",
        "SGLANG_CACHE_DIR": str(cache_root() / "sglang" / "compiled"),
        "SGLANG_PYSPY_DUMP_BEFORE_CRASH": "0",
        "SGLANG_CUDA_COREDUMP_BEFORE_CRASH": "0",
        "SGLANG_HOST_IP": LOOPBACK,
        "SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE": f"file://{folder}/rendezvous",
        # Unless it is sent to a folder, a GPT-OSS server downloads a vocabulary as it boots.
        "TIKTOKEN_ENCODINGS_BASE": str(folder),
    }


def _crash(log: str) -> str | None:
    _, found, rest = log.partition("Scheduler hit an exception: ")
    if not found:
        return None
    text = re.split(r"\n\[\d{4}-\d\d-\d\d ", rest)[0]
    frames = re.findall(r'File "(.*)", line (\d+), in (\S+)', text)
    errors = re.findall(r"^[A-Za-z_][\w.]*(?:: .*)?$", text, re.MULTILINE)
    last = next((frame for frame in frames[::-1] if not _PASSES_ON.search(frame[0])), None)
    if not (errors and last and _SLOT_CODE.search(last[0])) or _OF_THE_MACHINE.search(errors[-1]):
        raise SlotsimError(
            "the server died in the model, in a kernel or for want of something on this machine, "
            f"which says nothing of SGLang on a GPU. Try --url. Its log ends:\n{tail_of(text)}"
        )
    file, line, function = last
    return f"{errors[-1][:300]} (in {function}, {file.rpartition('/sglang/srt/')[2]}:{line})"


BOOTER = Booter(obstacle=_obstacle, modules=_modules, boot=_boot, crash=_crash)
