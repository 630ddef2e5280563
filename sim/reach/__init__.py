"""How much of an engine's ownership code a search has run."""
