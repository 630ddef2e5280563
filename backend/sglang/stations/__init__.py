"""What each of SGLang's functions means as a station, and which situations it reached.

Each hook takes the run's stepper and the real function, then that function's own arguments.
"""
