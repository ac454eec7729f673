"""Tries several changes, each by itself, against the case as it is."""

from collections.abc import Mapping

from optrack.diagnose.bisection.search import Ends, Search
from optrack.diagnose.bisection.step import UNTESTABLE, Step
from optrack.model.measures import median
from optrack.model.text import plural
from optrack.runner.target import Target

AS_IT_IS = "as it is"
_MOST_NAMED = 5
#: A number that moves by less than this share has not been worked around.
_LEAST_GAIN = 0.05


class Effects:
    def __init__(self, search: Search, plain: Step, changes: Mapping[str, Target]) -> None:
        found = {}
        for name, target in changes.items():
            step = search.measure(name, target)
            # Going from one failure to another shows nothing.
            if step.state != UNTESTABLE and search.differ(plain, step):
                whole = Ends(search, plain, step)
                if (whole.worsening or search.gauge.measure) and (seen := whole.confirmed(plain, step)):
                    found[name] = seen
        #: Those that change the case, from the one that helps most on.
        self.found = dict(sorted(found.items(), key=lambda each: each[1].worsening))

    @property
    def best(self) -> str:
        return next(iter(self.found))

    @property
    def helps(self) -> bool:
        return any(ends.worsening < 0 for ends in self.found.values())

    @property
    def works_around(self) -> bool:
        ends = self.found[self.best]
        return -ends.worsening > _LEAST_GAIN * abs(median(ends.old.values) if ends.old.values else 0)

    @property
    def sentence(self) -> str:
        """Of those that help, if any does."""
        named = [(name, ends) for name, ends in self.found.items() if ends.worsening < 0 or not self.helps]
        said = [f"{name} {ends.verb} the case ({ends.change})." for name, ends in named[:_MOST_NAMED]]
        others = len(self.found) - len(said)
        return " ".join([*said, *[f"The steps show {plural(others, 'other')} with an effect."] * bool(others)])
