"""Runs a case once more to make a stand-alone reproducer of it, and tries that reproducer."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from optrack.backends.failure_kinds import classify
from optrack.backends.vendors import backend_of
from optrack.model.reproduction import Reproduction, Trial
from optrack.model.results import BAD
from optrack.model.variant import Variant
from optrack.runner.commands import run_supervised
from optrack.runner.host import Cache
from optrack.runner.opening import open_hosts
from optrack.runner.request import Request
from optrack.runner.target import Target, environment, python_of

_WORKER = Path(__file__).parent.parent / "worker"
#: A reproducer's clock also has to cover importing torch and probing the compiler.
_START_SECONDS = 120


def _try(
    folder: Path, mode: str, target: Target, timeout: float, extra: Mapping[str, str], script: str | None = None
) -> Trial:
    env = {**environment(target), **extra}
    through = [str(_WORKER / "scripts" / script)] if script else []
    command = [python_of(target, env), *through, str(folder / "repro.py"), mode]
    code, output = run_supervised(command, env, Path(target.cwd), timeout + _START_SECONDS)
    symptom = "timeout" if code is None else "crash" if code < 0 else classify(output) if code else "pass"
    return Trial(code, output.replace(str(folder), "."), symptom)


def reproduce(request: Request, case: str, folder: Path, prefer_direct: bool, good: Variant | None) -> Reproduction:
    """Fills `folder` with repro.py and what it reads, where the case allows one."""
    target = request.target
    with open_hosts(replace(request, scheduler=None)) as hosts:
        asked = {"case": case, "capture": str(folder)}
        attempt = hosts[0].attempt(0, Cache("capture", brief=True), asked, request.timeout).attempt
        found = Reproduction(hosts[0].found.stack, attempt)
        device = hosts[0].found.device
    mask = device.masks[0]
    record_file = folder / "inputs" / "case.json"
    if not record_file.is_file() or attempt.outcome not in (*BAD, "xfail"):
        return found
    record = json.loads(record_file.read_text(encoding="utf-8"))
    wrong = record["wrong"]
    can_run_directly = record["modules"] and (wrong is None or "module" in wrong) and attempt.kind != "metadata"
    modes = [*(["direct"] if can_run_directly else []), *(["compile"] if record["graphs"] else [])]
    if not modes:
        return found
    shutil.copyfile(_WORKER / "repro.py", folder / "repro.py")
    record.update(modes=modes, device=found.stack["device"], kind=attempt.kind)
    for mode in modes if prefer_direct else reversed(modes):
        record_file.write_text(json.dumps({**record, "mode": mode}, indent=1), encoding="utf-8")
        found = replace(found, mode=mode, trial=_try(folder, mode, target, request.timeout, mask))
        if found.reproduced:
            break
    if good is not None and found.reproduced:
        found = replace(found, good_trial=_try(folder, mode, target.under(good), request.timeout, mask))
    if wanted := backend_of(found.stack["device"], device.name).dumps:
        dumps = folder / "dumps"
        for name in wanted.folders:
            (dumps / name).mkdir(parents=True)
        variables = {name: value.format(dumps) for name, value in wanted.variables.items()}
        _try(folder, mode, target, request.timeout, {**mask, **variables}, wanted.script)
        found = replace(found, dumps=sorted(part.name for part in dumps.iterdir() if any(part.iterdir())))
    return found
