"""Results that were read from a report or a log."""

from optrack.engines.base import Engine
from optrack.model.traits import Traits


class Imported(Engine):
    traits = Traits(imported=True)
