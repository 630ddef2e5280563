"""A small serving engine with reference-counted blocks. It knows nothing of slotsim."""
