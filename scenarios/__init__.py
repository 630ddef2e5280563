"""What to replay: the scenario format, its generators, the specimens and the log reader."""
