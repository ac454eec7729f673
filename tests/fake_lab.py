"""A lab whose machine is simulated, so that a year takes a second. The check, the store and the commands are real."""

import json
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from kernel_runs import kernel
from stored import STACK

from optrack.model.launches import METADATA, UNSEEN, Launch, Recording, memory_hash
from optrack.model.results import Artifact, Attempt, Mismatch
from optrack.model.stack import full_stack
from optrack.model.variant import Variant
from optrack.runner import schedule, session
from optrack.runner.detect.devices import Device
from optrack.runner.detect.stack import Detected
from optrack.runner.host import Executed, Unusable
from optrack.runner.process import Answer
from optrack.workflows import quick


class Health(NamedTuple):
    """How a case behaves on a driver. A flaky one fails every other attempt, starting with the first."""

    symptom: str = "pass"
    wrong: int = 0
    flaky: bool = False
    #: The bytes of its kernel's code.
    size: int = 1000
    error: str = ""
    #: It goes wrong in a library, where no replay sees it.
    hidden: bool = False
    #: By name, what each attempt measures. The last value goes on.
    measures: dict = {}
    bits: int = 1

    @property
    def passes(self):
        return self.symptom == "pass"


PASSES = Health()


class Machine:
    name, slots = "lab", 1

    def __init__(self):
        self.model, self.driver, self.health = STACK["device_name"], 1, {}
        self.tries, self.attempts_left, self.launches = Counter(), None, {}

    @property
    def found(self):
        stack = full_stack({**STACK, "device_name": self.model, "driver": str(self.driver), "igc": "2"})
        return Detected(stack, Variant(), Device("xpu", self.model), (), ())

    def attempt(self, slot, cache, request, timeout):
        if self.attempts_left is not None:
            self.attempts_left -= 1
            if self.attempts_left < 0:
                raise Unusable("The power has gone.")
        case = request["case"]
        return Executed(self._replay(case) if case in self.launches else self._run(case, cache.record), 0)

    def ask(self, slot, cache, request):
        ops = dict.fromkeys(("abs", "cos", "exp"), ["float32"])
        listed = {"cases": list(self.launches), "excluded": [], "scope": ["launch/*"]}
        return Answer(fields={"ops": ops, "count": 12, **listed})

    def _bits(self, case):
        health = self.health.get(case, PASSES)
        return PASSES[:2] if health.hidden else health[:2]

    def _built(self, case):
        built = kernel(case.replace(":", "_"), self.health.get(case, PASSES).size)
        return {"kernels": (built,), "artifacts": (Artifact(built.name, built.stage, built.input_hash),)}

    def _run(self, case, record):
        health, more = self.health.get(case, PASSES), self._built(case)
        self.tries[case] += 1
        if record:
            launch = Launch(
                case.replace(":", "_"), [1, 1, 1], [{"value": self._bits(case)}], {METADATA: memory_hash(b"{}")}
            )
            self.launches[launch.case] = case, self._bits(case)
            more["recording"] = Recording([launch], {UNSEEN: 0}, {memory_hash(b"{}"): b"{}"})
        if health.passes or (health.flaky and self.tries[case] % 2 == 0):
            measures = {name: values[: self.tries[case]][-1] for name, values in health.measures.items()}
            return Attempt(case, "pass", measures=measures, output_hash=health.bits, **more)
        if health.symptom in ("crash", "skip"):
            return Attempt(case, health.symptom)
        figures = Mismatch(health.wrong, 5000, 0.1, 0.1) if health.wrong else None
        return Attempt(case, "fail", health.symptom, health.error, mismatch=figures, **more)

    def _replay(self, launch):
        case, recorded = self.launches[launch]
        if self._bits(case) == recorded:
            return Attempt(launch, "pass", output_hash=1, reference_hash=1, **self._built(case))
        return Attempt(launch, "fail", "mismatch", mismatch=Mismatch(1, 1, 1.0, 1.0))

    def __getattr__(self, name):
        """Starting, warming and ending workers are nothing to it."""
        return lambda *arguments: ()


class Lab:
    """Its set is `cases`, and `reach` says how many of them a budget gets to."""

    def __init__(self, optrack, monkeypatch, cases, limits=""):
        self.optrack, self.machine, self.cases, self.limits, self.reach = optrack, Machine(), list(cases), limits, 1
        for module in (session, quick):
            monkeypatch.setattr(module, "open_hosts", lambda *_: nullcontext([self.machine]))
        monkeypatch.setattr(quick, "_replay_host", lambda *_: self.machine)
        monkeypatch.setattr(schedule, "by_coverage", lambda cases, _: cases[: self.reach])

    def __call__(self, *arguments, db="lab.db"):
        Path("optrack.toml").write_text(f"[sets]\nweekly = {json.dumps(self.cases)}\n[kernels]\n{self.limits}")
        self.machine.tries.clear()
        return self.optrack(*arguments, "--db", db)

    def run(self, *options, command="run", db="lab.db"):
        return self(command, "--set", "weekly", "--device", "xpu", "--json", *options, db=db)

    def check(self, *options, db="lab.db"):
        return self.run("--confirm", 1, *options, command="check", db=db)

    def week(self, health, *options, driver=None, db="lab.db"):
        """Checks the next driver, on which these cases behave so and the others pass."""
        self.machine.health, self.machine.driver = health, driver or self.machine.driver + 1
        return self.check(*options, db=db)


def blocking(reply):
    return {flip["case"] for flip in reply.json["flips"] if flip["blocking"]}
