"""A script, or one of its graphs, as a subject. Its reproducer is the script itself, with the check of its graphs."""

import json
import shutil
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

from optrack.diagnose.subjects.test import WORKER, TestSubject, tried
from optrack.model.repro import environment_of, with_environment
from optrack.model.results import WRONG_VALUES
from optrack.model.secrets import mask, secrets_in
from optrack.model.stack import is_imported_file
from optrack.present.bug_report import Reproducer, other_stack
from optrack.runner.planning import open_hosts
from optrack.runner.target import environment


class ScriptSubject(TestSubject):
    def _copy_sources(self, folder: Path) -> None:
        """The script, and the Python files in its folder that it imported. None of its data."""
        target = self.request.target
        script, secrets = Path(str(target.path)), secrets_in(environment(target), target.args)
        own = (script.parent / name for name in self.run.options.imported if is_imported_file(name))
        for place in (script, *(each for each in own if script.parent.resolve() in each.resolve().parents)):
            for file in place.rglob("*.py") if place.is_dir() else [place]:
                if file == script or (file.suffix == ".py" and file.is_file()):
                    copy = folder / file.relative_to(script.parent)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    text = mask(file.read_bytes().decode(errors="surrogateescape"), secrets)
                    copy.write_bytes(text.encode(errors="surrogateescape"))

    def _write_repro_py(self, folder: Path) -> Reproducer:
        run, case, request = self.run, self.result.case, self.request
        with open_hosts(replace(request, scheduler=None)) as (host, *_):
            found = host.found
        self._copy_sources(folder / "script")
        shutil.copyfile(WORKER / "script_repro.py", folder / "repro.py")
        with zipfile.ZipFile(folder / "checker.zip", "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as checker:
            for file in sorted(each for each in WORKER.rglob("*.*") if "__pycache__" not in each.parts):
                checker.write(file, file.relative_to(WORKER))
        record: dict[str, object] = {"script": Path(str(request.target.path)).name, "args": run.options.args}
        record |= {"config": dict(run.variant.config), "graph": case if case.is_graph else None}
        (folder / "case.json").write_text(json.dumps(record, indent=1), encoding="utf-8")

        # In an empty folder, as on another machine, and so that what it writes stays out of the bundle.
        with tempfile.TemporaryDirectory(prefix="optrack-") as name:
            copy = Path(shutil.copytree(folder, Path(name, "bundle")))
            trial = tried(
                copy, "script", replace(request.target, cwd=str(copy)), request.timeout, found.device.masks[0]
            )
        (folder / "repro.log").write_text(trial.output + "\n", encoding="utf-8")
        fate = "mismatch" if self.result.kind in WRONG_VALUES else self.result.symptom
        how = "runs the copy of the script in script/" + (" and holds the graph against eager" if case.is_graph else "")
        sentence = f"repro.py {how}. It failed as the case does ({fate})."
        if not (reproduced := trial.symptom == fate):
            did = "passed" if trial.symptom == "pass" else f"failed in another way ({trial.symptom})"
            sentence = f"repro.py does NOT reproduce the failure: it {how}, without the script's data files, and {did}."
        if packages := [
            f"{name}=={value}" for name, value in run.options.imported.items() if not is_imported_file(name)
        ]:
            (folder / "requirements.txt").write_text("".join(f"{each}\n" for each in packages), encoding="utf-8")
            sentence += " requirements.txt lists the packages that it imports besides torch and Triton."
        commands = [with_environment(environment_of(run), ["python", "repro.py"])]
        return Reproducer(sentence + other_stack(run, found.stack), reproduced, "script", commands)
