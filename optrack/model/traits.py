"""What sets an engine's runs apart. Code asks for these, and never for an engine's name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from optrack.engines import Engine


@dataclass(frozen=True, kw_only=True)
class Traits:
    #: What one of its cases is.
    subject: Literal["test", "kernel", "launch"] = "test"
    #: Its cases are samples of PyTorch's op database.
    opinfo: bool = False
    #: Its results were read from files, so it cannot run, and what it selected has to be inferred.
    imported: bool = False
    #: Its cases run Triton in a worker, where their launches can be recorded.
    launches_kernels: bool = False
    #: Its launches are recorded on a GPU unless the user declines, and not only in a check.
    always_records: bool = False
    #: Its cases start programs of their own. These may read any toggle, and use a GPU's compiler on the CPU.
    starts_programs: bool = False
    #: It has one case, FILE::main, whose execution yields further ones.
    yields_cases: bool = False
    #: The field of `Options` that gives it its path. Without one, that is given as --engine NAME=PATH.
    option: str | None = None
    #: It takes arguments after `--`, and whether other arguments make another suite of it.
    takes_args: bool = False
    args_make_suite: bool = False
    #: These change what it runs. They are recorded with the toggles, and choose a baseline only if given on purpose.
    variables: tuple[str, ...] = ()

    @property
    def from_stored(self) -> bool:
        """Its path is a run or a folder that holds its cases, whose ids say what is in them."""
        return self.subject != "test"


def engine_named(name: str) -> "Engine":
    """The one way up from the low layers. An engine imports nothing but the model until it is asked to run."""
    from optrack.engines import ENGINES, Engine

    # A later release may have stored a run of an engine that this one lacks.
    return ENGINES.get(name) or Engine(name)
