"""Finishes a recording: makes each launch that has recipes on made-up values, and keeps the digests of its memory.

Made-up values can make a kernel fault or hang. So this is done in a process of its own, once the case has ended.
"""

import base64
import json
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from optrack.model.errors import NoVerdict
from optrack.model.launches import FAULTING, METADATA, UNREPLAYABLE, WITNESS, Launch, Recording, memory_hash
from optrack.model.text import first_line
from optrack.runner.launch_details import details_of
from optrack.runner.process import START_SECONDS, Answer, Worker

#: A launch that takes longer is taken to hang.
_MOST_SECONDS = 60.0
#: As a share of the tolerance. It leaves room for a worse order than the few that were seen.
_MOST_WOBBLE = 0.1


def _tamed(recipe: bytes) -> bytes:
    """With every integer at the bottom of its range, which is the likeliest to be a good index."""
    fields = json.loads(recipe)
    if "low" not in fields or "float" in fields["dtype"]:
        return recipe
    return json.dumps({name: fields[name] for name in ("bytes", "dtype", "low")} | {"high": fields["low"]}).encode()


def _races(answer: Answer, ttir: bytes) -> bool:
    """Atomics that only round in another order are no excuse for wrong values."""
    only_rounds = b"tt.atomic_" in ttir and answer.fields["error_ratio"] < _MOST_WOBBLE
    return bool(answer.fields["output_varies"]) and not only_rounds


class Rehearser:
    """One for each GPU. It makes one launch at a time, so it needs no more memory than the largest did."""

    def __init__(self, start: Callable[[], Worker], runs_binaries: bool, warn: Callable[[str, str], object]) -> None:
        self._start, self._warn, self._stages = start, warn, ("binary", "spv") if runs_binaries else ("spv",)
        self._worker: Worker | None = None
        self._turn = threading.Lock()
        self._unusable = False

    def _started(self) -> Worker | None:
        if self._worker is None and not self._unusable:
            self._worker = self._start()
            try:
                trouble = "" if (answer := self._worker.answer(START_SECONDS)).end == "reply" else answer.trouble
            except NoVerdict as error:
                trouble = str(error)
            if trouble:
                self._warn("rehearsal", f"Launches cannot be recorded with made-up values. {first_line(trouble, 300)}")
                self.close()
        return self._worker

    def _ask(self, launch: Launch, contents: dict[str, bytes], stage: str, timeout: float) -> Answer | None:
        with self._turn:
            if (worker := self._started()) is None:
                return None
            request = {"do": "run", "case": launch.kernel, "step": "rehearse"}
            answer = worker.ask(request | details_of(launch, contents, contents[stage]), min(timeout, _MOST_SECONDS))
            if answer.end != "reply" or answer.fields.get("poisoned"):
                worker.close()
                self._worker = None
            return answer

    def _rehearsed(self, launch: Launch, stored: dict[int, bytes], timeout: float) -> Launch | str:
        """Or why it is left out. It adds to `stored`."""
        if not (stage := next((stage for stage in self._stages if stage in launch.contents), None)):
            return UNREPLAYABLE
        contents = {key: stored[each] for key, each in launch.contents.items()}
        tame = contents | {key: _tamed(contents[key]) for key in launch.inputs}
        for given in (contents, *[tame] * (tame != contents)):
            answer = self._ask(launch, given, stage, timeout)
            if answer is None or answer.fields.get("outcome") == "skip" or answer.fields.get("kind") == "compile_error":
                return UNREPLAYABLE
            if answer.end == "reply" and answer.fields["outcome"] == "pass":
                memory = {key: given[key] for key in launch.inputs}
                memory |= {f"{n}.digest": base64.b64decode(each) for n, each in enumerate(answer.fields["after"])}
                hashes = {key: memory_hash(content) for key, content in memory.items()}
                stored |= {hashes[key]: content for key, content in memory.items()}
                hashes |= {WITNESS["code"]: launch.contents[stage], WITNESS[METADATA]: launch.contents[METADATA]}
                return launch._replace(contents={**launch.contents, **hashes}, races=_races(answer, contents["ttir"]))
        return FAULTING

    def finished(self, recording: Recording, timeout: float) -> Recording:
        stored, left_out = dict(recording.contents), Counter(recording.left_out)
        ends = [self._rehearsed(each, stored, timeout) if each.made_up else each for each in recording.launches]
        left_out.update(end for end in ends if isinstance(end, str))
        launches = [end for end in ends if isinstance(end, Launch)]
        used = {key: stored[key] for launch in launches for key in launch.contents.values()}
        return Recording(launches, left_out, used)

    def close(self) -> None:
        """Safe from any thread."""
        self._unusable, worker, self._worker = True, self._worker, None
        if worker:
            with suppress(OSError):
                worker.kill()
