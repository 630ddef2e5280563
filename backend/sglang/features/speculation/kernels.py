"""Stand-ins for the `sgl_kernel` functions that EAGLE's worker calls on a CPU. They only index."""

import importlib

import torch
from torch import Tensor

from slotsim.backend.sglang import source


def install() -> None:
    library = importlib.import_module("sgl_kernel")
    for name, stand_in in {
        "assign_draft_cache_locs_contiguous_cpu": _slots_of_steps,
        "assign_extend_cache_locs_cpu": _slots_between,
        "build_tree_kernel_efficient_cpu": _build_tree,
        "fill_accept_out_cache_loc_cpu": _accepted_slots,
        "fill_bonus_tokens_cpu": _last_accepted,
    }.items():
        stub = getattr(library, name)
        for module in (library, *source.loaded_modules()):
            for alias in [key for key, value in vars(module).items() if value is stub]:
                setattr(module, alias, stand_in)


def _slots_of_steps(
    rows: Tensor, table: Tensor, lengths: Tensor, out: Tensor, _: int, branches: int, steps: int
) -> None:
    _slots_between(rows, table, lengths, lengths + branches * steps, out, _)


def _slots_between(
    rows: Tensor, table: Tensor, starts: Tensor, ends: Tensor, out: Tensor, _: int
) -> None:
    spans = zip(rows.tolist(), starts.tolist(), ends.tolist(), strict=True)
    slot_ids = torch.cat([table[row, start:end] for row, start, end in spans])
    out[: len(slot_ids)] = slot_ids


def _accepted_slots(accepted: Tensor, slot_ids: Tensor, out: Tensor) -> None:
    kept = slot_ids[accepted[accepted >= 0].long()]
    out[: len(kept)] = kept


def _last_accepted(tokens: Tensor, counts: Tensor, out: Tensor, width: int) -> None:
    out.copy_(tokens.flatten()[torch.arange(len(counts)) * width + counts - 1])


def _build_tree(
    expanded: Tensor,
    chosen: Tensor,
    lengths: Tensor,
    _mask: Tensor,
    positions: Tensor,
    indices: Tensor,
    first_children: Tensor,
    next_siblings: Tensor,
    branches: int,
    _steps: int,
    width: int,
    *_: object,
) -> None:
    """Link the chosen drafts under node 0, the last accepted token. Only attention reads the mask.

    Candidates are numbered in groups of `branches`. `expanded` has the candidate that each group
    follows, and `chosen` the candidates that become nodes 1 and up, in rising order.
    """
    depths, children, siblings = [], [], []
    for follows, candidates in zip(expanded.tolist(), chosen.tolist(), strict=True):
        groups = [candidate // branches for candidate in candidates]
        parents = [candidates.index(follows[group]) + 1 if group else 0 for group in groups]
        depth, child, sibling = [0], [-1] * width, [-1] * width
        for parent in parents:
            depth.append(depth[parent] + 1)
        for node, parent in reversed(list(enumerate(parents, 1))):
            sibling[node], child[parent] = child[parent], node
        depths.append(depth)
        children.append(child)
        siblings.append(sibling)
    positions.copy_((lengths[:, None] + torch.tensor(depths)).flatten())
    indices.copy_(torch.arange(indices.numel()).view_as(indices))
    first_children.copy_(torch.tensor(children))
    next_siblings.copy_(torch.tensor(siblings))
