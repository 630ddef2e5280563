import pytest
from gate.checkouts import ENGINE, SCENARIOS, Checkout


@pytest.fixture
def repo(tmp_path):
    """The folder that `cli` runs in, as a checkout of the small engine."""
    ignored = "__pycache__\n.slotsim\nnight\n"
    return Checkout.of(tmp_path, {"engine.py": ENGINE, ".gitignore": ignored, **SCENARIOS})
