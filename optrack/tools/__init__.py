"""Fetches compilers and runtimes into folders of their own, each of which is then a named stack."""
