"""A run's history, small enough to put in a page: who owned each slot after each step.

records   what is kept
tables    rows of integers, packed
slots     one pool's changes of owner, as runs of ids
recorder  the observer that sees each step
replay    run a scenario again with a recorder, wherever its engine lives
"""
