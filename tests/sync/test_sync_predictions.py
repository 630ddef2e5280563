"""The predictor, call by call. `make gpu` holds a real GPU to the same table."""

import contextlib
import runpy
import warnings
from pathlib import Path

import pytest
import torch

from slotsim.backend.sync.debug_mode import DebugMode
from slotsim.backend.sync.names import DEVICE_NAME
from slotsim.backend.sync.placement import Place
from slotsim.backend.sync.predictor import Predictor

TABLE = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "gpu_calls.py"))


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
def test_each_call_is_predicted_as_the_table_says(mode):
    with mode():
        assert {call: TABLE["waits"](call, "cpu") for call in TABLE["CALLS"]} == TABLE["CALLS"]


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_each_call_waits_on_a_gpu_as_the_table_says():
    assert {call: TABLE["waits"](call, "cuda") for call in TABLE["CALLS"]} == TABLE["CALLS"]


@pytest.mark.parametrize(("unmarked", "count"), [(Place.HOST, 2), (Place.UNKNOWN, 0)])
def test_a_tensor_made_out_of_sight_raises_no_alarm_if_its_place_is_unknown(unmarked, count):
    unseen, reasons = torch.arange(3), []
    with Predictor(reasons.append, unmarked):
        torch.arange(8, device=DEVICE_NAME)[unseen + 1]
        unseen.to(DEVICE_NAME)
    assert len(reasons) == count


def test_a_transfer_still_shares_memory_so_that_the_engine_runs_as_without_the_check():
    with Predictor(lambda _: None):
        on_host = torch.zeros(2)
        on_host.to(DEVICE_NAME).fill_(7)
    assert on_host.tolist() == [7, 7]


def test_debug_mode_takes_only_torchs_warning_and_puts_the_level_back(monkeypatch):
    levels, reasons = [0], []
    monkeypatch.setattr(torch.cuda, "get_sync_debug_mode", lambda: levels[-1])
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", levels.append)
    shown = []
    monkeypatch.setattr(warnings, "showwarning", lambda message, *_: shown.append(str(message)))
    with DebugMode(reasons.append):
        for _ in range(3):
            warnings.warn("called a synchronizing CUDA operation (Triggered at)", stacklevel=1)
        warnings.warn("something else", stacklevel=1)
    assert (len(reasons), shown, levels) == (3, ["something else"], [0, "warn", 0])
