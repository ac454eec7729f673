"""Scripts that are launched by path in the Python under test, and import nothing of the worker."""
