"""Reads JUnit files, logs and CI artifacts into one run, and skip lists into known issues."""
