"""One module an engine. Commands that only read import these too, so each imports the runner where it needs it."""

from optrack.engines.base import Engine
from optrack.engines.imported import ImportedResults
from optrack.engines.lit import Lit
from optrack.engines.opinfo import Builtin, PyTorchCheckout
from optrack.engines.pytest import Pytest
from optrack.engines.recompile import Recompile
from optrack.engines.replay import Replay
from optrack.engines.script import Script

__all__ = ["BUILTIN", "CHECKOUT", "ENGINES", "Engine"]

#: One of these runs where the user names no engine.
BUILTIN, CHECKOUT = Builtin("builtin"), PyTorchCheckout("pytorch")
ENGINES: dict[str, Engine] = {
    engine.name: engine
    for engine in (
        *(BUILTIN, CHECKOUT, Pytest("pytest"), Lit("lit"), Script("script")),
        *(Recompile("recompile"), Replay("replay"), ImportedResults("import")),
    )
}
