"""Stop the build where git checked the package links out as text files."""

from pathlib import Path

from setuptools import setup

PACKAGES = ("scenarios", "invariants", "backend", "sim", "reports")

here = Path(__file__).parent
broken = [f"slotsim/{name}" for name in PACKAGES if not (here / "slotsim" / name).is_dir()]
if broken:
    raise SystemExit(
        f"{', '.join(broken)} must be symbolic links, but git checked them out as text files. "
        "Clone again with `git clone -c core.symlinks=true` (on Windows, use WSL)."
    )

setup()
