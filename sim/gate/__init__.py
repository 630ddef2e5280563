"""The two sides of `--base`: what the base is, and which lines the change has changed."""
