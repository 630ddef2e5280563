"""What n-gram speculation needs: slots for its drafts, their check, and the move of those kept."""

import ctypes
from typing import Any

import torch
from torch import Tensor


def write_rows(
    rows: Tensor, table: Tensor, starts: Tensor, ends: Tensor, slot_ids: Tensor, width: int
) -> None:
    table.view(-1)[_cells(rows, starts, ends, width)] = slot_ids.to(table.dtype)


def read_rows(
    rows: Tensor, table: Tensor, starts: Tensor, ends: Tensor, out: Tensor, width: int
) -> None:
    cells = _cells(rows, starts, ends, width)
    out[: len(cells)] = table.view(-1)[cells]


def _cells(rows: Tensor, starts: Tensor, ends: Tensor, width: int) -> Tensor:
    """Like the kernels, it knows no row's end."""
    spans = zip(rows.tolist(), starts.tolist(), ends.tolist(), strict=True)
    return torch.cat([row * width + torch.arange(start, end) for row, start, end in spans])


def link(
    mask: Tensor,
    lengths: Tensor,
    positions: Tensor,
    indices: Tensor,
    first_children: Tensor,
    next_siblings: Tensor,
    request_count: int,
    width: int,
) -> None:
    """From the mask of each draft's ancestors: its position, first child and next sibling."""
    ancestors = mask.view(request_count, width, width).bool().tril(-1)
    positions.copy_((lengths[:, None] + ancestors.sum(dim=-1)).flatten())
    indices.copy_(torch.arange(indices.numel()).view_as(indices))
    first_children.fill_(-1)
    next_siblings.fill_(-1)
    for request in range(request_count):
        for node in reversed(range(1, width)):
            for parent in ancestors[request, node].nonzero().flatten().tolist()[-1:]:
                next_siblings[request, node] = first_children[request, parent]
                first_children[request, parent] = node


def verify(**named: Any) -> None:
    """Walk down each request's tree for as long as a child is the token that the model picked."""
    picks = named["target_predict"].flatten().tolist()
    lists = (named[key].tolist() for key in ("candidates", "retrive_index", "retrive_next_token"))
    for request, (tokens, indices, children) in enumerate(zip(*lists, strict=True)):
        siblings, path = named["retrive_next_sibling"][request].tolist(), [indices[0]]
        node = children[0]
        while node >= 0 and len(path) < named["accept_index"].shape[1]:
            if tokens[node] == picks[path[-1]]:
                path.append(indices[node])
                node = children[node]
            else:
                node = siblings[node]
        named["accept_token_num"][request] = len(path) - 1
        for depth, index in enumerate(path):
            named["accept_index"][request, depth], named["predicts"][index] = index, picks[index]


def accepted_slots(accepted: Tensor, slot_ids: Tensor, out: Tensor) -> None:
    indices = [index for index in accepted.flatten().tolist() if index >= 0]
    out[: len(indices)] = slot_ids[indices]


def move_kv(addresses: Tensor, strides: Tensor, targets: Tensor, sources: Tensor) -> None:
    """The pool gives its layers only as addresses."""
    slot_count = int(max(targets.max(), sources.max())) + 1
    for address, stride in zip(addresses.tolist(), strides.tolist(), strict=True):
        memory = (ctypes.c_uint8 * (slot_count * stride)).from_address(address)
        layer = torch.frombuffer(memory, dtype=torch.uint8).view(slot_count, stride)
        layer[targets.long()] = layer[sources.long()]
