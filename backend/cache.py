"""The folder in which slotsim keeps what it has fetched or compiled. Any of it may be deleted."""

import os
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    root = os.environ.get("SLOTSIM_CACHE") or platformdirs.user_cache_path("slotsim")
    return Path(root).absolute()
