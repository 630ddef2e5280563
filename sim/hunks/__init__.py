"""With `--base`: undo parts of the change in memory, to find the hunks that bring a finding."""
