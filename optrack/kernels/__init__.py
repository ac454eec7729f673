"""A kernel's stages, their hashes and their diffs."""
