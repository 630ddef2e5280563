"""vLLM's own fix for spent-states-kept, cut from the first release that has it.

python tests/vllm_jobs/real_fix_of_vllm.py > fix.diff
"""

import ast
import difflib

from slotsim.backend.releases import locate
from slotsim.backend.vllm.record import RECORD

RELEASE, FILE = "0.30.0", "vllm/v1/core/single_type_kv_cache_manager.py"


def diff():
    """The fix is one new method, with the count that it keeps. The release changed much else."""
    text = (locate(RECORD, RELEASE) / FILE).read_text()
    manager = _named(ast.parse(text), "MambaManager")
    method = _named(manager, "_remove_blocks_in_range")
    after = text.splitlines(True)
    before = after[: method.lineno - 1] + after[method.end_lineno + 1 :]
    before = [line for line in before if "_num_retired_blocks" not in line]
    return "".join(difflib.unified_diff(before, after, f"a/{FILE}", f"b/{FILE}"))


def _named(parent, name):
    return next(node for node in parent.body if getattr(node, "name", "") == name)


if __name__ == "__main__":
    print(diff(), end="")
