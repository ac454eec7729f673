"""One verdict for the tests that share an id."""

from __future__ import annotations

from .channel import Message

_WORST_FIRST = ("crash", "timeout", "fail", "xfail", "xpass", "pass", "skip")
_NOT_COLLECTED = {"outcome": "fail", "message": "This process did not collect the test: its id is not stable."}


def worst(replies: list[Message]) -> Message:
    chosen = min(replies, key=lambda reply: _WORST_FIRST.index(reply["outcome"]), default=_NOT_COLLECTED)
    return {**chosen, **{key: True for key in ("flaky", "poisoned") if any(reply.get(key) for reply in replies)}}
