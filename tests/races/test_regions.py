"""Which slots lie under an indexed tensor."""

import pytest
import torch

from slotsim.backend.sglang.device.regions import Indexed, Region

pytestmark = pytest.mark.sglang


def test_the_ids_are_those_that_the_index_had_at_the_access():
    table, rows = torch.zeros(4, 10), torch.tensor([1, 2])
    written = Indexed(Region("table", table, by_cell=True), table, (rows, slice(3, 5)))
    rows[:] = 3
    assert list(written) == [13, 14, 23, 24]
