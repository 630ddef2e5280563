"""Draw scenarios from a seed: first a configuration, then traffic aimed at its boundaries."""
