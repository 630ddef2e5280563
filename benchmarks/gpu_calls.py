"""Torch calls, and whether each makes the host wait on CUDA.

The tests hold the predictor to this table, and `make gpu` holds the GPU to it.
"""

import torch

from slotsim.backend.sync.debug_mode import DebugMode
from slotsim.backend.sync.names import DEVICE_NAME
from slotsim.backend.sync.predictor import Predictor

SETUP = """
x = torch.arange(8, device=device); i = x[:2] + 1; m = x > 3; s = x[2] + 0
many = torch.arange(64, device=device); none = x[:0]; h = torch.arange(8)
"""
"""`h` is on the host, and the others are on the device."""

WAITING = [
    *(
        "s.item()",
        "int(s)",
        "float(s)",
        "bool(s)",
        "range(s)",
        "3 in x",
        "torch.equal(x, x.clone())",
    ),
    *("x[s]", "x[:s]", "h[:s]", "torch.arange(s)", "x.narrow(0, 0, s)", "torch.tensor([s, s])"),
    *("x.tolist()", "x.cpu()", "x.to('cpu')", "x.to(h)", "h.copy_(x)", "h[:2] = i", "repr(x)"),
    *("h.to(device)", "h.to(x.device)", "h.to(torch.device(device))", "x.copy_(h)", "x[:8] = h"),
    *("torch.tensor([1], device=device)", "torch.as_tensor(h, device=device)", "x.new_tensor([1])"),
    *("torch.from_numpy(h.numpy()).to(device)", "x[[0, 1]]", "x[h]", "x[[0, 1]] = i", "x[0] = 5"),
    *("x[m]", "x[m] = s", "x.nonzero()", "torch.where(m)", "x.masked_select(m)", "x.unique()"),
    *("torch.isin(x, many)", "x.repeat_interleave(x)", "x.bincount()"),
    *("torch.zeros_like(x).tolist()", "x.split(2)[0].tolist()", "next(iter(x)).item()"),
    *("h.to(device, non_blocking=True).tolist()", "torch.cat([x, x]).max().item()"),
    *("x[i] = 0", "x.index_fill_(0, i, s)", "x.masked_fill_(m, s)", "x.masked_fill(m, s)"),
    *("x.new_zeros(s)", "x.new_zeros((2, s))", "torch.full_like(x, s)", "x.topk(s)", "x.roll(s)"),
    *("torch.nn.functional.pad(x, (0, s))", "torch.add(x, x, alpha=s)", "x.view(s, -1)"),
    *("torch.zeros(size=(s,))", "torch.full((2,), s, device=device)", "x.repeat(s)", "h.roll(s)"),
    *("h.type_as(x)", "x.type_as(h)", "torch.tensor([1], device=str(x.device))"),
    *("h.to(x.device.type)", "name = str(x.device); torch.ones(1, device=name); h.to(name)"),
]
NOT_WAITING = [
    *("h.tolist()", "h[0].item()", "h[[0, 1]]", "h[h > 3]", "h.unique()", "h[0] = 5", "h.cpu()"),
    *("torch.zeros_like(x, device='cpu').tolist()", "torch.ones(2, device=h.device).tolist()"),
    *("x.to('cpu', non_blocking=True).tolist()", "h.to(device, non_blocking=True); h.tolist()"),
    *("x.copy_(h, non_blocking=True)", "x.copy_(x + 1)", "x.to(device)", "x.to(torch.int32)"),
    *("x[0]", "x[1:3]", "x[i]", "x[h[1]]", "x[i] = s", "x[i] = i", "x[m] = 0", "x[:2] = 5"),
    *("x[0] = s", "x.index_fill_(0, i, 0)", "x.fill_(0)", "x + h[1]", "len(x)", "list(x)"),
    *("torch.where(m, x, 0)", "torch.isin(x, i)", "x.repeat_interleave(2)"),
    *("x.repeat_interleave(x, output_size=28)", "torch.full((2,), 7, device=device)"),
    *("none.tolist()", "torch.tensor([], device=device)"),
    *("x + s", "x.fill_(s)", "torch.where(m, x, s)", "x.clamp(max=s)", "torch.stack([s, s])"),
    *("x.index_fill_(0, i, h[1])", "x.roll(h[1])", "s.view(1)", "x.index_select(0, s)", "x > s"),
    *("x.type_as(i)", "h.type_as(h)", "h.to(str(h.device))", "x[:1].sum()", "x[:1].max()"),
    "name = str(h.device); x.device; torch.zeros(2, device=name).tolist()",
]
CALLS = dict.fromkeys(WAITING, True) | dict.fromkeys(NOT_WAITING, False)


def waits(call: str, device: str) -> bool:
    """Predicted on a CPU, and seen on CUDA."""
    reasons: list[str] = []
    names = {"torch": torch, "device": DEVICE_NAME if device == "cpu" else device}
    with (Predictor if device == "cpu" else DebugMode)(reasons.append):
        exec(SETUP, names)
        reasons.clear()
        exec(call, names)
    return bool(reasons)
