"""Random weights under which an answer depends on all of its context, so a wrong slot shows."""

import zlib

import torch

from slotsim.backend.sglang.live.models import END_TOKEN

_SPREAD = 0.2
"""Ten times the usual one, at which attention is so even that it hardly matters what it reads."""
_LOG_DECAY = -5.0
"""A state that decays at the usual rate has forgotten a wrong value within a few tokens."""


@torch.no_grad()
def draw(model: torch.nn.Module, *_: object, **__: object) -> None:
    for path, module in model.named_modules():
        for name, weight in module.named_parameters(path, recurse=False):
            kind = type(module).__name__
            if "Norm" in kind:
                weight.fill_(0 if "Gemma" in kind else 1)  # That kind adds one to its weight.
            elif name.endswith("A_log"):
                weight.fill_(_LOG_DECAY)
            else:
                dice = torch.Generator().manual_seed(zlib.crc32(name.encode()))
                weight.normal_(0, _SPREAD, generator=dice)
            if name == "lm_head.weight":
                # So every answer runs to its limit, with no flag to force it.
                weight[END_TOKEN] = 0
