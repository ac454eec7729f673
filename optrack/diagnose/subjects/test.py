"""A test as a subject. It runs in its own suite, and an OpInfo case can be cut out of that."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from optrack.backends.failure_kinds import classify
from optrack.backends.vendors import backend_of, torch_device
from optrack.diagnose import launch_pairs
from optrack.diagnose.launch_pairs import LaunchPair
from optrack.diagnose.subjects.base import Subject, Swap, Unoptimized
from optrack.diagnose.subjects.launch import write_wrong_launch
from optrack.model.errors import OptrackError
from optrack.model.repro import environment_of, with_environment
from optrack.model.results import BAD, Attempt
from optrack.model.stack import stack_changes
from optrack.model.variant import Variant
from optrack.present.bug_report import Reproducer, other_stack
from optrack.runner.commands import run_supervised
from optrack.runner.detect.stack import Detected
from optrack.runner.host import Cache
from optrack.runner.llvm import Triton
from optrack.runner.planning import open_hosts
from optrack.runner.request import Request
from optrack.runner.target import Target, environment, python_of

WORKER = Path(__file__).parents[2] / "worker"
#: A reproducer's clock also has to cover importing torch and probing the compiler.
_START_SECONDS = 120
#: As worker/llvm_swap.py reads it.
_SWAP_VARIABLE = "OPTRACK_LLVM_MODULES"
_HOW = {"direct": "runs Inductor's generated code directly", "compile": "compiles the op's graph"}


class Trial(NamedTuple):
    output: str
    #: `pass`, a failure's kind, `crash` or `timeout`.
    symptom: str


def tried(
    folder: Path, mode: str, target: Target, timeout: float, extra: Mapping[str, str], script: str | None = None
) -> Trial:
    env = {**environment(target), **extra}
    through = [str(WORKER / "scripts" / script)] if script else []
    command = [python_of(target, env), *through, str(folder / "repro.py"), mode]
    code, output = run_supervised(command, env, Path(target.cwd), timeout + _START_SECONDS)
    symptom = "timeout" if code is None else "crash" if code < 0 else classify(output) if code else "pass"
    return Trial(output.replace(str(folder), "."), symptom)


def _modes(record_file: Path, attempt: Attempt) -> list[str]:
    """The ways in which repro.py can run what was captured."""
    if not record_file.is_file() or attempt.outcome not in (*BAD, "xfail"):
        return []
    record = json.loads(record_file.read_text(encoding="utf-8"))
    wrong = record["wrong"]
    can_run_directly = record["modules"] and (wrong is None or "module" in wrong) and attempt.kind != "metadata"
    return [*(["direct"] if can_run_directly else []), *(["compile"] if record["graphs"] else [])]


def _dump(folder: Path, mode: str, request: Request, found: Detected) -> list[str] | None:
    """Runs repro.py while the vendor's tools write what they can, and returns the folders that they filled."""
    if not (wanted := backend_of(found.stack["device"], found.device.name).dumps):
        return None
    dumps = folder / "dumps"
    for name in wanted.folders:
        (dumps / name).mkdir(parents=True)
    variables = {name: value.format(dumps) for name, value in wanted.variables.items()}
    tried(folder, mode, request.target, request.timeout, {**found.device.masks[0], **variables}, wanted.script)
    return sorted(part.name for part in dumps.iterdir() if any(part.iterdir()))


class TestSubject(Subject):
    kind = "test"

    def _launch_pairs(self) -> list[LaunchPair]:
        return launch_pairs.of_test(self.db, self.facts.good, self.run, self.facts.before, self.result)

    @staticmethod
    def watched(target: Target, folder: Path) -> Target:
        """The test runs as ever, and its worker notes the kernels and swaps their modules."""
        return target.under(Variant({_SWAP_VARIABLE: str(folder)}))

    def unoptimized(self, folder: Path, triton: Triton) -> list[Unoptimized]:
        found = []
        for file in sorted(folder.glob("*/kernel.ttgir"), key=lambda file: file.stat().st_mtime_ns):
            name = re.search(r"tt\.func public @\"?([\w.$]+)", file.read_text(encoding="utf-8"))
            metadata = json.loads(file.with_suffix(".json").read_bytes())
            found.append(Unoptimized(name[1] if name else file.parent.name, file, metadata))
        return found

    def with_modules(self, swaps: Sequence[Swap], triton: Triton) -> Target:
        for kernel, module, _ in swaps:
            kernel.file.with_name("swap.ll").write_bytes(module.read_bytes())
            kernel.file.with_name("swapped").unlink(missing_ok=True)
        return self.watched(self.request.target, swaps[0].kernel.file.parents[1])

    def took_effect(self, swaps: Sequence[Swap]) -> bool:
        return any(swap.kernel.file.with_name("swapped").exists() for swap in swaps)

    def _prefers_direct(self) -> bool:
        """A fault that is written into the generated code would be there for ever, whatever is fixed."""
        stage, variant = self.facts.explanation and self.facts.explanation.first_diff, self.run.variant
        steers_inductor = variant.config or any(name.startswith("TORCHINDUCTOR_") for name in variant.env)
        return stage not in ("source", "inputs") and bool(stage or not steers_inductor)

    def _good_toggles(self) -> Variant:
        """Empty unless the two runs differ only in variables."""
        run, good = self.run, self.facts.good
        if not good or stack_changes(good.stack, run.stack) or good.variant.config != run.variant.config:
            return Variant()
        return Variant({**dict.fromkeys(environment_of(run)), **environment_of(good)})

    def _write_repro_py(self, folder: Path) -> Reproducer:
        """Runs the case once more, to capture what repro.py reads."""
        run, case = self.run, self.result.case
        request = self.request_of(replace(run, engine="builtin") if case.opinfo and run.traits.imported else run)
        with open_hosts(replace(request, scheduler=None)) as (host, *_):
            asked = {"case": case.with_sample(self.result.sample or 0), "capture": str(folder)}
            attempt, found = host.attempt(0, Cache("capture", brief=True), asked, request.timeout).attempt, host.found
        fate, where, fresh = attempt.kind or attempt.outcome, other_stack(run, found.stack), attempt.artifacts or ()
        if not (modes := _modes(record_file := folder / "inputs" / "case.json", attempt)):
            for name in ("inputs", "generated"):
                shutil.rmtree(folder / name, ignore_errors=True)
            sentence = f"The case failed again ({fate}), but cannot be cut out of its test, so there is no repro.py."
            if fate in ("pass", "xpass", "skip"):
                sentence = f"There is no repro.py, because the case did not fail when it was run again ({fate})."
            return Reproducer(sentence + where, fresh=fresh)
        shutil.copyfile(WORKER / "repro.py", folder / "repro.py")
        record, mask = json.loads(record_file.read_text(encoding="utf-8")), found.device.masks[0]
        record.update(modes=modes, device=torch_device(found.device.kind), kind=attempt.kind)
        for mode in modes if self._prefers_direct() else reversed(modes):
            record_file.write_text(json.dumps({**record, "mode": mode}, indent=1), encoding="utf-8")
            trial = tried(folder, mode, request.target, request.timeout, mask)
            if reproduced := trial.symptom == ("mismatch" if fate == "grad_mismatch" else fate):
                break
        (folder / "repro.log").write_text(trial.output + "\n", encoding="utf-8")
        sentence = f"repro.py {_HOW[mode]}, and failed as the case does ({trial.symptom})."
        if not reproduced:
            did = "passed" if trial.symptom == "pass" else f"failed in another way ({trial.symptom})"
            sentence = f"repro.py does NOT reproduce the failure: it {_HOW[mode]}, and {did}."
        elif (toggles := self._good_toggles()) != Variant():
            good = tried(folder, mode, request.target.under(toggles), request.timeout, mask)
            sentence += f" Under the good run's toggles it {'passed' if good.symptom == 'pass' else 'failed too'}."
        commands = [with_environment(environment_of(run), ["python", "repro.py"])]
        return Reproducer(sentence + where, reproduced, mode, commands, fresh, _dump(folder, mode, request, found))

    def write_reproducer(self, folder: Path) -> Reproducer:
        made = Reproducer("There is no repro.py, because the failure is not that of one test.")
        try:
            made = self._write_repro_py(folder) if self.result.case.is_test else made
        except OptrackError as error:
            made = Reproducer(f"There is no repro.py, because the case cannot run here: {error}")
        if (launch := write_wrong_launch(self, folder)) is None:
            return made
        return replace(made, sentence=f"{made.sentence} {launch.sentence}", commands=[*launch.commands, *made.commands])
