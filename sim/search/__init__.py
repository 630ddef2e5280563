"""Fuzzing and shrinking. Both only make scenarios and hand them to the runner."""
