"""Finds out what stack a run's environment really holds."""
