"""Streaming sessions, which keep a request's slots from one turn of a conversation to the next."""
