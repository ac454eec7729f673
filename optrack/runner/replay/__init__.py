"""Replays recorded launches: finds them, builds their kernels, and hands them to workers."""
