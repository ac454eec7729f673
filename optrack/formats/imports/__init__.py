"""Reads JUnit files, logs and CI artifacts into one run."""
