"""First on the PYTHONPATH of the processes that a worker starts."""
