"""What it shows when the two sides of a wrong launch are crossed: which part of the stack the failure follows."""

from typing import Literal, NamedTuple

from optrack.model.findings import Finding

#: `triton` is Triton and all above it, and `compiler` is the GPU vendor's.
Part = Literal["triton", "compiler", "runtime"]


class Crossed(NamedTuple):
    """True is right, and False is wrong as the bad launch is. None was not tried, or did not load."""

    same_module: bool
    same_compiler: bool
    good_module_today: bool | None = None
    bad_module_with_old_compiler: bool | None = None
    good_module_with_old_compiler: bool | None = None
    old_binary: bool | None = None
    #: The wrong launch leaves other memory from one time to the next.
    varies: bool = False


def _after_other_module(crossed: Crossed, module: str) -> tuple[list[Part], str]:
    opening = f"The good run's {module} is right with today's compiler"
    if crossed.same_compiler:
        return ["triton"], f"{opening}, which has not changed, so the failure comes with Triton's new {module}."
    if crossed.bad_module_with_old_compiler is None:
        return ["triton"], f"{opening}, so it takes Triton's new {module}. The old compiler could not be tried on that."
    if crossed.bad_module_with_old_compiler:
        return ["triton", "compiler"], f"{opening}, and so is the new {module} with the old one. It takes both changes."
    return ["triton"], f"{opening}, and the new {module} is wrong with the old one too, so it follows Triton."


def _with_same_module(crossed: Crossed, module: str) -> tuple[list[Part], str]:
    opening = f"Its {module} has not changed" if crossed.same_module else f"The good run's {module} is wrong today too"
    old, right = ("binary", crossed.old_binary)
    if right is None:
        old, right = "compiler", crossed.good_module_with_old_compiler
    if right is None:
        return ["compiler", "runtime"], (
            f"{opening}, so it follows the vendor's compiler or the runtime."
            " Neither the old binary nor the old compiler alone could be tried."
        )
    if right:
        return ["compiler"], f"{opening}, and with the old {old} it is right, so it follows the vendor's compiler."
    return ["runtime"], f"{opening}, and with the old {old} it is still wrong, so it follows the runtime or the GPU."


def judge_crossing(launch: str, crossed: Crossed, module: str, base: str) -> Finding:
    """`launch` is a sentence that names the wrong launch, and `module` is what its compiler's input is called."""
    if crossed.same_module or crossed.good_module_today is False:
        parts, sentence = _with_same_module(crossed, module)
    elif crossed.good_module_today:
        parts, sentence = _after_other_module(crossed, module)
    else:
        return Finding(None, f"{launch} The good run's {module} does not run here, so the sides cannot be crossed.")
    if crossed.varies and parts == ["runtime"]:
        # No side was seen to give the recorded memory, so a kernel that races would look the same on the good stack.
        return Finding(None, f"{launch} The good run's side is wrong here too, so no side can be named.")
    return Finding(list(map(str, parts)), f"{launch} {sentence}", base=base)
