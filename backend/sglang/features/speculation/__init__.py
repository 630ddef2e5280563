"""Speculative decoding, where a forward verifies several drafted tokens at once."""
