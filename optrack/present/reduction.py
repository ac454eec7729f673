"""What a reduction found, in words."""

from optrack.model.reduction import Reduction
from optrack.model.text import plural

_STOPS = {
    "budget": "The budget ran out, so it may shrink further.",
    "interrupted": "It was interrupted, so it may shrink further.",
    "llvm-reduce failed": "llvm-reduce stopped early, so it may shrink further.",
}


def reduction_sentence(made: Reduction) -> str:
    shrunk, size = made.after < made.before, plural(made.after, made.unit)
    change = f"went from {made.before:,} to {size}" if shrunk else f"stays at {size}"
    if made.grid is None:
        good = f"It builds with {made.good}." if made.good else "No good compiler was at hand to try it on."
        sentence = f"{made.kernel} {change} of LLVM IR, and fails in the same way. {good}"
    else:
        unchecked = "No good side was at hand" + ", so its expected memory is inferred from the recording" * shrunk
        good = f"It passes on {made.good}." if made.good else f"{unchecked}."
        sentence = f"The launch of {made.kernel} {change}, the grid {tuple(made.grid)}, and gives wrong values. {good}"
    return f"{sentence} {_STOPS[made.stopped]}" if made.stopped else sentence
