"""The first release of slotsim, as a baseline."""

import subprocess
from pathlib import Path

COMMIT = "cbd1c0a"
CHECKOUT = Path(__file__).resolve().parents[1]


def unpack(folder: Path) -> None:
    """With this folder on PYTHONPATH, `slotsim` is that release."""
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=CHECKOUT)
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
