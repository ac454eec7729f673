"""Runs inside the Python under test: the standard library and that Python's own packages only."""
