"""How a workflow tells its caller what it is doing."""

from optrack.model.results import Attempt, Result


class Progress:
    """Override the methods that you care for; these do nothing. `advance` is called from other threads, in turn."""

    def note(self, text: str) -> None:
        """Something worth knowing, such as the device that was chosen."""

    def warn(self, text: str) -> None:
        """Something that may make the results mean less than they seem to."""

    def begin(self, title: str, total: int) -> None:
        """That many attempts are about to be made."""

    def advance(self, attempt: Attempt, result: Result) -> None:
        """An attempt has been stored, and `result` is what its case now stands at."""

    def end(self) -> None:
        """The attempts that `begin` announced are over."""
