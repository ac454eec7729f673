"""Launches one recorded kernel again and judges its memory. It needs NumPy and a driver, and no torch."""
