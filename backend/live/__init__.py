"""A whole server, seen from outside: how one is launched, booted on this CPU, and talked to."""
