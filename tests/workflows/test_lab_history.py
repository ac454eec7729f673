"""A lab's history, made up by Hypothesis and held against a simple model of the truth.

The real check, store and commands run. Only the machine is simulated, so that a year takes a second.
"""

import itertools
import tempfile
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test
from stored import STACK

from optrack.model.results import Attempt, Mismatch
from optrack.model.stack import full_stack
from optrack.model.variant import Variant
from optrack.runner import session
from optrack.runner.detect.devices import Device
from optrack.runner.detect.stack import Detected
from optrack.runner.discovery import Discovery
from optrack.runner.host import Executed, Unusable
from optrack.tui.workspace import Workspace

STEADY = "abs:float32:0"
CASES = [f"exp:float32:{n}" for n in range(2)]


class Health(NamedTuple):
    """How a case behaves on a driver. A flaky one fails every other attempt, starting with the first."""

    symptom: str
    wrong: int = 0
    flaky: bool = False


PASSES = Health("pass")
HEALTHS = [PASSES, Health("mismatch", 1), Health("mismatch", 4), Health("mismatch", 16), Health("crash")]
HEALTHS += [Health("mismatch", 1, flaky=True)]


def within(now, allowed):
    """Whether a user who has knowingly put up with `allowed` has put up with `now`."""
    if now == PASSES:
        return True
    return (
        now.symptom == allowed.symptom and now.wrong < 10 * max(allowed.wrong, 1) and (now.flaky or not allowed.flaky)
    )


class Machine:
    name, slots = "lab", 1

    def __init__(self):
        self.driver, self.drivers = 0, [dict.fromkeys(CASES, PASSES)]
        self.tries, self.attempts_left = Counter(), None

    @property
    def found(self):
        stack = full_stack({**STACK, "driver": str(self.driver)})
        return Detected(stack, Variant(), Device("xpu", STACK["device_name"]), (), ())

    def attempt(self, slot, cache, request, timeout):
        if self.attempts_left is not None:
            self.attempts_left -= 1
            if self.attempts_left < 0:
                raise Unusable("The power has gone.")
        case = request["case"]
        health = self.drivers[self.driver].get(case, PASSES)
        self.tries[case] += 1
        if health == PASSES or (health.flaky and self.tries[case] % 2 == 0):
            return Executed(Attempt(case, "pass"), 0)
        if health.symptom == "crash":
            return Executed(Attempt(case, "crash"), 0)
        return Executed(Attempt(case, "fail", "mismatch", mismatch=Mismatch(health.wrong, 50, 0.1, 0.1)), 0)

    def __getattr__(self, name):
        """Starting, warming and ending workers are nothing to it."""
        return lambda *arguments: ()


def lab(optrack, monkeypatch, verdicts):
    folders = itertools.count()

    class Lab(RuleBasedStateMachine):
        @initialize()
        def first_baseline(self):
            self.machine, self.cases, self.last = Machine(), list(CASES), None
            self.db = Path(tempfile.mkdtemp(str(next(folders)), dir="."), "lab.db").absolute()
            monkeypatch.setenv("OPTRACK_DB", str(self.db))
            monkeypatch.setattr(session, "open_hosts", lambda *_: nullcontext([self.machine]))
            monkeypatch.setattr(
                session, "discover", lambda _, __, selection, *___: Discovery(selection, [STEADY, *self.cases])
            )
            #: For each case: what the user has knowingly put up with, by accepting a run or by a ticket.
            self.accepted, self.ticketed = dict.fromkeys(CASES, PASSES), {}
            #: How each case fared in the last accepted run that had it.
            self.baseline = dict(self.accepted)
            assert self.run_check("--accept").code == 0

        def run_check(self, *options):
            Path("optrack.toml").write_text(f"[sets]\nweekly = {[STEADY, *self.cases]}\n")
            self.machine.tries.clear()
            return optrack("check", "--set", "weekly", "--device", "xpu", "--confirm", 2, "--json", *options)

        def note_accepted(self, seen, forced):
            for case, health in seen.items():
                blocked = forced and case in self.blocked
                if health == PASSES or blocked or not within(health, self.accepted[case]):
                    self.accepted[case] = health
                self.baseline[case] = health

        @rule(case=st.sampled_from(CASES), health=st.sampled_from(HEALTHS), accept=st.booleans())
        def upgrade(self, case, health, accept):
            self.machine.drivers.append({**self.machine.drivers[self.machine.driver], case: health})
            self.machine.driver = len(self.machine.drivers) - 1
            self.check(accept, None)

        @rule(steps=st.integers(1, 3))
        def roll_back(self, steps):
            self.machine.driver = max(0, self.machine.driver - steps)
            self.check(True, None)

        @rule(case=st.sampled_from(CASES))
        def edit_the_set(self, case):
            self.cases = sorted(set(self.cases) ^ {case})
            self.check(True, None)

        @precondition(lambda self: self.last and self.blocked)
        @rule()
        def file_tickets(self):
            for case in self.blocked:
                optrack("known", "add", case, "--issue", f"https://example.org/{case}")
                self.ticketed.setdefault(case, []).append(self.seen[case])
            assert optrack("flips").code == 0

        @precondition(lambda self: self.last)
        @rule()
        def accept_all_the_same(self):
            assert optrack("baseline", "accept", self.last, "--force").code == 0
            self.note_accepted(self.seen, forced=True)

        @rule(accept=st.booleans(), interrupted_after=st.none() | st.integers(0, 5))
        def check(self, accept, interrupted_after):
            self.machine.attempts_left = interrupted_after
            reply = self.run_check(*["--accept"] * accept)
            self.machine.attempts_left = None
            if reply.json["new"]["status"] == "incomplete":
                assert reply.code != 0 and optrack("flips").code != 0
                reply = optrack("run", "--resume", "latest", "--json")
            self.last, self.blocked = reply.json["new"]["id"], {f["case"] for f in reply.json["flips"] if f["blocking"]}
            self.seen = {case: self.machine.drivers[self.machine.driver][case] for case in self.cases}
            verdicts[reply.code] += 1
            verdicts.update(flip["worse"] for flip in reply.json["flips"])

            for case, health in self.seen.items():
                if not any(within(health, allowed) for allowed in [self.accepted[case], *self.ticketed.get(case, [])]):
                    assert case in self.blocked and reply.code == 1, f"{case} got worse unseen"
                if health in (PASSES, self.baseline[case]):
                    assert case not in self.blocked, f"{case} is noise"
                # A fix ends the tickets for steady failures; a flaky case may have been lucky.
                if health == PASSES and not any(known.flaky for known in self.ticketed.get(case, [])):
                    self.ticketed.pop(case, None)
            assert reply.code == bool(self.blocked)
            self.all_agree(reply)
            if accept and reply.code == 0:
                assert reply.json["new"]["accepted"]
                self.note_accepted(self.seen, forced=False)

        def all_agree(self, check):
            flips = optrack("flips", "--json")
            assert (flips.code, flips.json["flips"]) == (check.code, check.json["flips"])
            assert optrack("report").out.startswith("## FAIL" if check.code else "## OK")
            red = ElementTree.fromstring(optrack("report", "--format", "junit").out).findall(".//testcase[failure]")
            assert {test.get("name") for test in red} == self.blocked
            workspace = Workspace(self.db)
            assert workspace.review(workspace.base, workspace.new).verdict == check.json["verdict"]
            workspace.db.close()

    return Lab


@pytest.mark.filterwarnings("ignore::hypothesis.errors.HypothesisWarning")
def test_no_history_gets_a_false_green_or_a_noisy_week(optrack, monkeypatch):
    verdicts = Counter()
    chosen = settings(
        max_examples=12,
        stateful_step_count=16,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lab(optrack, monkeypatch, verdicts), settings=chosen)
    # The histories have to reach what they are there to test.
    assert all(verdicts[key] for key in (0, 1, "much worse", "always fails")), verdicts
