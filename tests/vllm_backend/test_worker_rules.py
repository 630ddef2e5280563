"""The stand-in's rules against the source of vLLM's GPU worker, which cannot be imported here."""

import ast
import itertools
from collections import deque

import pytest
from vllm_backend.cases import NEWEST

from slotsim.backend.code import code_of
from slotsim.backend.vllm.worker.model import checkpoint_of

pytestmark = pytest.mark.vllm

RUNNER = "gpu/model_runner.py"


def function_in(file, name):
    text = (code_of(NEWEST).root / "vllm/v1/worker" / file).read_text()
    found = [node for node in ast.walk(ast.parse(text)) if getattr(node, "name", "") == name]
    return found[-1]


def calls_in(file, name):
    calls = [node for node in ast.walk(function_in(file, name)) if isinstance(node, ast.Call)]
    calls.sort(key=lambda call: (call.lineno, call.col_offset))
    return deque(ast.unparse(call.func).rpartition(".")[2] for call in calls)


@pytest.mark.parametrize(
    ("file", "function", "order"),
    [
        (RUNNER, "execute_model", "finish_requests add_requests update_requests no_forward"),
        (RUNNER, "execute_model", "update_requests preprocess_state pre_forward model"),
        (RUNNER, "update_requests", "append_block_ids zero_block_ids copy_kv_cache_blocks_inplace"),
        (RUNNER, "postprocess_sampled", "post_update postprocess_state"),
        ("gpu/kv_connector.py", "pre_forward", "handle_preemptions"),
        ("gpu/kv_connector.py", "no_forward", "pre_forward post_forward"),
        (
            "gpu/kv_connector.py",
            "post_forward",
            "_start_load_kv wait_for_save _get_transfer_results",
        ),
    ],
)
def test_the_real_worker_has_this_order(file, function, order):
    calls = calls_in(file, function)
    firsts = [calls.index(name) for name in order.split()]
    assert firsts == sorted(firsts)


def test_the_real_worker_checkpoints_a_state_where_the_stand_in_does():
    real = function_in("replayssm_utils.py", "mamba_state_copy_boundary")
    real.decorator_list = []
    for argument in real.args.args:
        argument.annotation = None
    namespace = {}
    exec(ast.unparse(real), namespace)
    for running, accepted, size in itertools.product(range(1, 20), range(1, 5), (4, 8)):
        copies, offset, column = namespace[real.name](running, running + accepted - 1, size)
        ours = checkpoint_of(running, running + accepted - 1, size)
        assert ours == ((offset, column) if copies else None)
