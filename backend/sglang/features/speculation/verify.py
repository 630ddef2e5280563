"""The forward of a verify: a chain or tree of drafts, made up so that the scenario's are right."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from slotsim.backend.sglang.model.forward import StandInAttention
from slotsim.backend.sglang.model.layers import Computed
from slotsim.backend.sglang.model.storage import Array, on_host
from slotsim.tokens import MODULUS, next_token, term

REJECTED = 0
"""A token that the model never says: it is every wrong draft, and the answer to one."""


class Verifier:
    def __init__(self, attention: StandInAttention, right_counts: Sequence[int]) -> None:
        """`right_counts` is for each verify of a request, repeating. With none, all are right."""
        self._attention, self._right_counts = attention, right_counts
        self._verify_counts: collections.Counter[str] = collections.Counter()

    def verify(self, batch: Any) -> Array:
        """A row for each request, with the token after each of its drafts."""
        starts = batch.seq_lens.tolist()
        first_tokens = on_host(batch.input_ids).reshape(len(starts), -1)
        positions = batch.positions.view(len(starts), -1).tolist()
        width = first_tokens.shape[1]
        seeds = self._attention.read_prefixes(batch, starts)
        table, terms = np.zeros((2, len(starts), width), dtype=np.int64)
        accepted = np.zeros(table.shape, dtype=np.bool_)
        for index, parents in enumerate(_parents(batch.spec_info, len(starts), width)):
            depths = _depths(parents)
            right = self._next_right_path(batch.rids[index], parents, depths)
            accepted[index, right] = True
            for node, parent in enumerate(parents):
                before = int(table[index, parent]) if node else seeds[index]
                draft = next_token(before) if node in right else REJECTED
                token = draft if node else int(first_tokens[index, 0])
                terms[index, node] = term(token, positions[index][node])
                table[index, node] = (before + terms[index, node]) % MODULUS
        slot_ids = self._attention.layout.written(batch)
        self._attention.write(
            batch,
            Computed(
                starts, seeds, list(table), table[:, -1], slot_ids, table.ravel(), terms.ravel()
            ),
        )
        return np.where(accepted, next_token(table), REJECTED)

    def _next_right_path(self, rid: str, parents: list[int], depths: list[int]) -> list[int]:
        """The nodes that are accepted, from the last back. A tree's branches take turns."""
        pattern, turn = self._right_counts or (len(parents),), self._verify_counts[rid]
        self._verify_counts[rid] += 1
        depth = min(pattern[turn % len(pattern)], max(depths))
        ends = [node for node, each in enumerate(depths) if each == depth]
        path = [ends[~turn % len(ends)]]
        while path[-1]:
            path.append(parents[path[-1]])
        if path[0] != depth:
            self._attention.reached.add("draft-branch-accepted")
        return path


def _parents(drafts: Any, count: int, width: int) -> list[list[int]]:
    """Each request's tree, in which a node comes after its parent. N-gram drafts are a chain."""
    if not hasattr(drafts, "spec_steps") or drafts.topk <= 1:
        return [list(range(-1, width - 1))] * count
    trees = []
    links = drafts.retrieve_next_token.tolist(), drafts.retrieve_next_sibling.tolist()
    for children, siblings in zip(*links, strict=True):
        parents = [-1] * width
        for parent, node in enumerate(children):
            while node >= 0:
                parents[node], node = parent, siblings[node]
        trees.append(parents)
    return trees


def _depths(parents: list[int]) -> list[int]:
    depths = [0]
    for parent in parents[1:]:
        depths.append(depths[parent] + 1)
    return depths


def accept(output: Any, steps: int = 0) -> tuple[torch.Tensor, ...]:
    """In place of sampling: the token after each node, how many are accepted, and which."""
    tokens = output.next_token_logits.squeeze(1).int()
    index = torch.arange(tokens.numel(), dtype=torch.int32, device=tokens.device).view_as(tokens)
    rejected = tokens == REJECTED
    accepted_first = rejected.int().argsort(dim=1, stable=True)
    paths = index.masked_fill(rejected, -1).gather(1, accepted_first)
    if steps:  # A tree's paths have a column for each step, however many nodes it has.
        paths = torch.nn.functional.pad(paths, (0, steps + 1 - paths.shape[1]), value=-1)
    return tokens.flatten(), (~rejected).sum(1, dtype=torch.int32), paths
