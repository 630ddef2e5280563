"""What vLLM's pool code raises. It has no leak check, so no error carries a pool's totals."""

import re

from slotsim.backend.vllm.settings import DEVICE_POOL, HOST_POOL
from slotsim.scenarios.logs.page import phrase
from slotsim.scenarios.logs.reading import Symptom, Verdict
from slotsim.scenarios.logs.tracebacks import Frame, Thrown

_RAN_OUT = "{pool} ran out"
_IN_USE = "a {pool} block is free while it is in use, or is free twice"
_MEANINGS: dict[Verdict, str] = {"exhaustion": _RAN_OUT, "surplus": _IN_USE}
WORDINGS: dict[str, tuple[Verdict, str]] = {
    r"cannot get (\d{1,18}) free blocks": ("exhaustion", "Cannot get N free blocks from the pool"),
    r"no free blocks available": ("exhaustion", "No free blocks available"),
    r"remove\(\) called on an invalid block": ("surplus", "remove() called on an invalid block"),
    r"invalid block found in popleft": ("surplus", "Invalid block found in popleft()"),
    r"num_free_blocks \(-?\d{1,18}\) is out of sync": ("surplus", "num_free_blocks is out of sync"),
    r"the block already has a hash": ("crash", "The block already has a hash"),
}
"""Messages that need no traceback."""
_ASSERTIONS: dict[str, Verdict] = {
    "assertblock.ref_cnt==0": "surplus",
    "assertcurr_blockisnotnone": "surplus",
    "assertself.num_free_blocks>=n": "exhaustion",
}
"""Those of the block pool and its free list that have no message."""

_POOL_CODE = re.compile(
    r"(?:^|/)(?:v1/core/|v1/request\.py|v1/(?:simple_)?kv_offload/|kv_connector/v1/(?:offloading|simple))"
    # People shorten a path to its last part.
    r"|^(?:\.*/)?(?:block_pool|\w*kv_cache_(?:manager|utils|coordinator)|(?:sched/)?\w*scheduler)\.py"
)
_HELPERS = re.compile(r"vllm/(?:utils|v1/utils|v1/kv_cache_interface|v1/outputs)")
_AT_START = ("_initialize_kv_caches", "get_kv_cache_configs")
"""Below these, vLLM refuses a configuration."""


def is_pool_code(path: str) -> bool:
    return _POOL_CODE.search(path) is not None


def read_wording(match: re.Match[str], pattern: str, pool: str = DEVICE_POOL) -> Symptom:
    verdict, wording = WORDINGS[pattern]
    meaning = _MEANINGS.get(verdict, "the engine's own check failed").format(pool=pool)
    wanted = f"{int(match[1]):,} wanted" if match.groups() else ""
    why = "vLLM counts the blocks before it takes them, so that count was too low."
    return Symptom(
        verdict=verdict,
        pool=pool,
        summary=f'{meaning} ("{wording}")',
        wording=wording,
        notes=(f"{wanted}. {why}",) if wanted else (),
    )


def read_crash(thrown: Thrown) -> Symptom | None:
    frame = _raising_frame(thrown.frames)
    if frame is None or thrown.is_of_no_pool or thrown.is_the_machine_s:
        return None
    if any(one.function in _AT_START for one in thrown.frames):
        return None
    pool = HOST_POOL if _is_of_the_host(thrown.frames) else DEVICE_POOL
    message = "".join(thrown.lines).lower()
    for pattern in WORDINGS:
        if match := phrase(pattern).match(message.lstrip()):
            return read_wording(match, pattern, pool)
    is_an_assertion = frame is thrown.frames[-1] and re.match(r"assert \(*[^\s(]", thrown.statement)
    statement = thrown.statement.partition(", (")[0] if is_an_assertion else ""
    assertion = statement.lower().replace(" ", "")
    summary = f"the pool code raised {thrown.name} in {frame.function}"
    summary += f' ("{statement}")' * bool(statement)
    verdict = _ASSERTIONS.get(assertion, "crash")
    if verdict != "crash":
        summary = f"{_MEANINGS[verdict].format(pool=pool)}: {summary}"
    return Symptom(
        verdict=verdict,
        pool=None if verdict == "crash" else pool,
        summary=summary,
        exception=thrown.name,
        function=frame.function,
        assertion=assertion,
    )


def _raising_frame(frames: list[Frame]) -> Frame | None:
    """The innermost frame of the pool code, if only libraries and helpers are below it."""
    for frame in reversed(frames):
        if is_pool_code(frame.path):
            # A comprehension has a frame of its own only before Python 3.12.
            if not frame.function.startswith("<"):
                return frame
        elif re.search(r"(?:^|/)vllm/(?!.*-packages/)", frame.path) and not _HELPERS.search(
            frame.path
        ):
            break
    return None


def _is_of_the_host(frames: list[Frame]) -> bool:
    """The simple connector's host cache is a second block pool, which only it draws from."""
    names = [frame.function for frame in frames]
    return any(
        "simple_kv_offload" in frame.path and below == "get_new_blocks"
        for frame, below in zip(frames, names[1:], strict=False)
    )
