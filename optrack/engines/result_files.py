"""Runs a program that writes its own results, and takes each row or test in them as a further case."""

import glob
import itertools
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from optrack.importers.sources import is_read
from optrack.importers.written import Written, may_be_added_to, read_written
from optrack.model.cases import is_glob
from optrack.model.results import BAD, Attempt
from optrack.model.secrets import mask, mask_id, secrets_in
from optrack.model.text import listing
from optrack.runner.further import Further
from optrack.runner.host import Cache, Executed, LocalHost, Unusable
from optrack.runner.process import Answer
from optrack.runner.target import Target

#: What a test runner ends in when one of its tests has failed.
_TESTS_FAILED = "The program exited with status 1."
#: By path: what changes whenever a file is written.
Stamps = dict[str, tuple[int, int, int]]


def _put_back(backup: str, path: str) -> None:
    """Where the program has written a new file, the old text is kept beside it."""
    if not os.path.exists(backup):
        # The program has emptied its folder.
        return
    if not os.path.lexists(path):
        os.rename(backup, path)
        return
    with open(backup, "rb") as old, open(f"{path}.earlier", "ab") as earlier:
        shutil.copyfileobj(old, earlier)
    os.remove(backup)


class ResultsHost(LocalHost):
    """It has one slot, since two executions would share the files and spoil each other's times."""

    def __init__(self, target: Target, cases: int) -> None:
        super().__init__(target, 1, cases=cases)
        self._setup = {"graphs": False}
        #: What its own executions have written, and so has been stored.
        self._own: Stamps = {}

    def ask(self, slot: int, cache: Cache, request: Mapping[str, Any]) -> Answer:
        answer = super().ask(slot, cache, request)
        if request["do"] == "collect":
            # Which rows there are is known only once the program has run, so a row's name is taken on trust.
            rows = [name for name in answer.fields["names"] if ":" in name and not is_glob(name)]
            answer.fields["cases"] = list(dict.fromkeys([*answer.fields["cases"], *rows]))
        return answer

    def _files(self) -> Stamps:
        pattern, cwd = os.path.expanduser(self._target.results or ""), self._target.cwd
        paths = [os.path.join(cwd, path) for path in glob.glob(pattern, root_dir=cwd, recursive=True)]
        paths += [os.path.join(top, name) for path in paths for top, _, names in os.walk(path) for name in names]
        stats = {path: os.stat(path) for path in sorted(paths) if is_read(path) and os.path.isfile(path)}
        return {path: (stat.st_ino, stat.st_mtime_ns, stat.st_size) for path, stat in stats.items()}

    @contextmanager
    def _old_rows_aside(self) -> Iterator[None]:
        """The model harness adds its rows to the file that it finds, and nothing then tells them from the old ones."""
        with ExitStack() as aside:
            for path, stamp in self._files().items():
                if self._own.get(path) == stamp:
                    os.remove(path)
                elif may_be_added_to(path):
                    backup = next(name for n in itertools.count(1) if not os.path.lexists(name := f"{path}.~{n}~"))
                    os.rename(path, backup)
                    aside.callback(_put_back, backup, path)
            yield

    def attempt(self, slot: int, cache: Cache, request: Mapping[str, Any], timeout: float) -> Executed:
        try:
            with self._old_rows_aside():
                before = self._files()
                done = super().attempt(slot, cache, request, timeout)
                fresh = {path: stamp for path, stamp in self._files().items() if before.get(path) != stamp}
        except OSError as error:
            raise Unusable(f"The files of --results cannot be kept apart from older ones: {error}") from error
        written = read_written(list(fresh), done.attempt.log)
        self._own = {path: fresh[path] for path in written.files if path in fresh and path not in before}
        secrets = secrets_in(self._env, self._target.args)
        if written.device not in (None, self.found.device.kind):
            warning = f"Its rows are of {written.device}, but its stack is that of {self.found.device.kind}."
            written.warnings.append(f"{warning} Give --device {written.device}.")
        self._warnings |= {warning: mask(warning, secrets) for warning in written.warnings}
        rows = tuple(
            replace(
                row, case=mask_id(row.case, secrets), message=mask(row.message, secrets), log=mask(row.log, secrets)
            )
            for row in written.attempts
        )
        program = self._judged(done.attempt, written)
        return done._replace(attempt=replace(program, message=mask(program.message, secrets)), further=Further(rows))

    def _judged(self, program: Attempt, written: Written) -> Attempt:
        """The program's own case answers for what its rows do not."""
        if program.message == _TESTS_FAILED and any(row.outcome in (*BAD, "xpass") for row in written.attempts):
            program = replace(program, outcome="pass", kind=None, message="")
        if program.outcome != "pass" or (written.attempts and not written.problem):
            return program
        problem = written.problem
        if problem is None:
            problem = f"The program wrote no results to {self._target.results}."
            problem += (
                f" What is there is older, or holds none: {listing(list(self._files()))}" if self._files() else ""
            )
        return replace(program, outcome="fail", kind="exception", message=problem)
