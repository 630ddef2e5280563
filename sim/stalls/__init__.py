"""Explain a stall by watching the engine's last turn: who waits, at which test, and for whom."""
