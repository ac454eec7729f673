"""Plans a run, supervises its workers and owns its caches."""
