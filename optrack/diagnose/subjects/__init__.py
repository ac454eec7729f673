"""A subject is a test, a kernel or a launch that can be attempted, given other modules, reduced and written out."""

from functools import partial

from optrack.compare.failure_facts import FailureFacts
from optrack.compare.history import case_history
from optrack.config.settings import Settings
from optrack.diagnose.subjects.base import Subject
from optrack.diagnose.subjects.kernel import KernelSubject
from optrack.diagnose.subjects.launch import LaunchSubject
from optrack.diagnose.subjects.script import ScriptSubject
from optrack.diagnose.subjects.test import TestSubject
from optrack.model.repro import maker_of
from optrack.runner.request import request_of
from optrack.store.database import Db

SUBJECTS: dict[str, type[Subject]] = {
    TestSubject.kind: TestSubject,
    KernelSubject.kind: KernelSubject,
    LaunchSubject.kind: LaunchSubject,
}


def subject_of(db: Db, facts: FailureFacts, settings: Settings) -> Subject:
    run, case, again = facts.run, facts.result.case, partial(request_of, settings=settings)
    if (maker := maker_of(run, [case])) is run:
        return (ScriptSubject if run.carrier else SUBJECTS[run.traits.subject])(db, facts, run, again)
    # A quick check has stored its replay, unless that has been pruned.
    replays = (other for other, result in case_history(db, case) if result.bad and other.traits.subject == "launch")
    later = (other for other in replays if run.options.quick and other.order > run.order)
    return LaunchSubject(db, facts, next(later, maker), again)
