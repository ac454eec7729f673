"""The settings in optrack.toml."""
