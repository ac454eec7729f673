"""A lit suite."""

from optrack.engines.base import Engine
from optrack.model.traits import Traits


class Lit(Engine):
    traits = Traits(
        option="lit",
        starts_programs=True,
        takes_args=True,
        variables=("LIT_OPTS", "LIT_FILTER", "LIT_FILTER_OUT", "LIT_XFAIL", "LIT_XFAIL_NOT"),
    )
