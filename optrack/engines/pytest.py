"""A pytest suite."""

from optrack.engines.base import Engine
from optrack.model.traits import Traits


class Pytest(Engine):
    traits = Traits(
        option="pytest", launches_kernels=True, takes_args=True, variables=("PYTEST_ADDOPTS", "PYTEST_PLUGINS")
    )
