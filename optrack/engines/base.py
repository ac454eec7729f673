"""What every engine has."""

from optrack.model.traits import Traits


class Engine:
    traits = Traits()

    def __init__(self, name: str) -> None:
        #: As runs store it.
        self.name = name
