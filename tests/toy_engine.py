"""A whole engine: each line of a file is `NAME: COMMAND`, and passes if the shell's command does."""

import subprocess
from pathlib import Path

from optrack.engines import Engine
from optrack.model.cases import Case
from optrack.model.repro import environment_of, with_environment
from optrack.model.results import Attempt
from optrack.model.stack import full_stack
from optrack.runner.detect.devices import Device
from optrack.runner.detect.stack import Detected, machine
from optrack.runner.host import Executed
from optrack.runner.process import Answer
from optrack.runner.target import environment, variant_of


def commands_in(path):
    return dict(line.split(": ", 1) for line in Path(path).read_text().splitlines())


class ShellHost:
    name, slots = "this host", 1

    def __init__(self, target):
        self.commands, self.env = commands_in(target.path), environment(target)
        stack = full_stack({**machine(), "device": "cpu", "device_name": "shell"})
        self.found = Detected(stack, variant_of(target, self.env), Device("cpu", "shell"), warnings=(), problems=())

    def ask(self, slot, cache, request):
        return Answer(fields={"cases": list(self.commands), "excluded": [], "scope": ["*"], "names": request["names"]})

    def attempt(self, slot, cache, request, timeout):
        case = Case(request["case"])
        status = subprocess.run(["sh", "-c", self.commands[case]], env=self.env, timeout=timeout).returncode
        verdict = ("fail", "exception") if status else ("pass",)
        return Executed(Attempt(case, *verdict, suite="shell"), process=0)

    def warnings(self):
        return []

    def close(self):
        pass


class Shell(Engine):
    def open_host(self, target, jobs, cases=0):
        return ShellHost(target)

    def native_command(self, run, case, failed_sample):
        return with_environment(environment_of(run), ["sh", "-c", commands_in(run.options.path)[case]])
