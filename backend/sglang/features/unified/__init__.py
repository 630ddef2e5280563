"""Unified memory, where the pools share one buffer and an id is virtual: a table gives its page."""
