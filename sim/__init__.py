"""The discrete-event runner, and the searches built on it."""
