"""Flips, clusters, attribution, checks and bisection."""
