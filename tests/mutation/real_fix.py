"""SGLang's own fix for lazy-donation-starved, cut from the two releases on either side of it."""

import difflib

from slotsim.backend.releases import locate
from slotsim.backend.sglang.record import RECORD

FILE = "sglang/srt/mem_cache/unified_cache/components/mamba.py"
MODULE = FILE.removesuffix(".py").replace("/", ".")


def sides():
    """0.5.23's file without the fix, and as it is. The release changed much else in that file."""
    old, new = (
        (locate(RECORD, each) / FILE).read_text().splitlines(True) for each in ("0.5.22", "0.5.23")
    )
    before = []
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    for _, old_start, old_end, start, end in matcher.get_opcodes():
        was, now = "".join(old[old_start:old_end]), "".join(new[start:end])
        is_fix = "_alloc_mamba_slot(" in was or "dec_lock_ref" in now
        if "from dataclasses import replace" not in now:
            before += old[old_start:old_end] if is_fix else new[start:end]
    return before, new


def diff():
    names = (f"a/python/{FILE}", f"b/python/{FILE}")
    return f"diff --git {' '.join(names)}\n" + "".join(difflib.unified_diff(*sides(), *names))
