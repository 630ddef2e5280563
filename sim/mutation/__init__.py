"""Prove a fix: green with it, red without it, and red under each small change to it.

fix.py, patches.py, modules.py    which lines are the fix, and the text with and without it
operators.py, mutants.py          the changes, as text
probes.py, swap.py                put one into a live process, with proof that it ran
watch.py, trial.py, pytests.py    run the tests against it, in a process that may be lost
hunt.py                           fuzz against it
campaign.py                       control, revert, mutants, missing tests
"""
