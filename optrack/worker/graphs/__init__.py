"""Holds each graph that Inductor compiles against eager, on its first call."""


class Unproven(Exception):
    """The graph cannot be checked. The text says why, and holds no value of a tensor."""


class UnfitInputs(Unproven):
    """Another call's inputs may do."""
