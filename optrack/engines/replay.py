"""Makes recorded launches again."""

from optrack.engines.base import Engine
from optrack.model.traits import Traits


class Replay(Engine):
    traits = Traits(option="replay", subject="launch")
