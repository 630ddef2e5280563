"""`python -m slotsim`."""

from slotsim.cli import main

main()
