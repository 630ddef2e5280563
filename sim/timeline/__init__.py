"""A run's history, small enough to put in a page: who owned each slot after each step.

records   what is kept
tables    rows of integers, packed
holders   how the one or several holders of a slot are named and drawn
slots     one pool's changes of owner, as runs of ids
bars      the operations, placed among the steps
recorder  the observer that sees each step
replay    run a scenario again with a recorder, wherever its engine lives
"""
