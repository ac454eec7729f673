"""Reads the store and starts nothing: flips, clusters, attribution and history."""
