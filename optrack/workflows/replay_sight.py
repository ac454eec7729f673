"""Which changes since a baseline a replay of its launches goes through. Across any other, it vouches for nothing."""

import re
from typing import NamedTuple

from optrack.backends.variables import is_read_below_inductor, is_read_below_triton
from optrack.model.errors import NoVerdict
from optrack.model.runs import Run, describe_change, run_changes
from optrack.model.stack import LAYER_OF, version_key

RUN_IN_FULL = "Run the check without --quick."
#: The layers that every replay goes through, and those that one from the vendor compiler's input does too.
_RUNNING_LAYERS, BUILDING_LAYERS = ("driver", "os"), ("igc", "ptxas")
#: Read below Inductor, and not by a replay: it keeps the recorded kernel and its options, and calls the driver itself.
_BYPASSED_TOGGLES = re.compile(r"OPTRACK_AUTOTUNE|TRITON_DEFAULT_FP_FUSION|CCC_OVERRIDE_OPTIONS|(SYCL|UR)(_\w+)?")
#: Intel's Triton generates other code from these drivers on: the first that is not LTS, and one with more 2D block I/O.
_FIRST_ROLLING_DRIVER, _FIRST_BLOCK_IO_BUILD = (1, 6, 35096, 9), 39122


class Sight(NamedTuple):
    """How a replay builds its kernels."""

    stage: str | None = None
    #: Every launch has its module from before Triton's first pass.
    has_source: bool = False
    #: The ocloc on PATH builds them, as it did for Triton, unless they are taken as binaries.
    through_ocloc: bool = False


def _driver_kind(version: str | None) -> tuple[bool, bool]:
    """Intel's Triton takes a version that it cannot read for an LTS one."""
    numbers = version_key(version) if version and re.match(r"1\.\d+\.\d+", version) else (0, 0, 0)
    return numbers >= _FIRST_ROLLING_DRIVER, numbers[2] >= _FIRST_BLOCK_IO_BUILD


def _sees(sight: Sight, change: str, old: str | None, new: str | None) -> bool:
    scope, _, toggle = change.partition(".")
    # Even from TTIR, since Triton is then given the recorded target.
    if change == "driver" and _driver_kind(old) != _driver_kind(new):
        return False
    if sight.stage == "binary":
        return LAYER_OF.get(change) in _RUNNING_LAYERS
    if change == "ocloc_build":
        return sight.through_ocloc and sight.stage != "ttir"
    through_triton = sight.stage == "ttir" and sight.has_source
    if scope == "env":
        is_read = is_read_below_inductor if through_triton else is_read_below_triton
        return is_read(toggle) and not _BYPASSED_TOGGLES.fullmatch(toggle)
    return LAYER_OF.get(change) in (*_RUNNING_LAYERS, *BUILDING_LAYERS, *(["triton"] if through_triton else []))


def refuse_unseen_changes(base: Run, today: Run, sight: Sight) -> None:
    changes = run_changes(base, today)
    if base.options.args != today.options.args:
        changes["arguments"] = (" ".join(base.options.args) or "none", " ".join(today.options.args) or "none")

    def unseen_from(stage: str | None) -> list[str]:
        return [name for name, values in changes.items() if not _sees(sight._replace(stage=stage), name, *values)]

    if unseen := unseen_from(sight.stage):
        listed = "; ".join(describe_change(name, *changes[name]) for name in unseen)
        ways = {None: f"Leave out --from {sight.stage}.", "ttir": "Add --from ttir."}
        advice = next((way for stage, way in ways.items() if not unseen_from(stage)), RUN_IN_FULL)
        why = " Intel's Triton generates other code for that driver." if "driver" in unseen else ""
        raise NoVerdict(f"A replay cannot see what has changed since {base.title} ({listed}).{why} {advice}")
