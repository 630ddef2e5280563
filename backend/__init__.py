"""The engines under test, behind one protocol."""
