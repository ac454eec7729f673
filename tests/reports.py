"""Makes the files that `optrack import` reads, by hand and with the real tools, and reads the result back."""

import os
import subprocess
import sys
from pathlib import Path
from xml.sax.saxutils import quoteattr

CHILDREN = {
    "pass": "",
    "fail": '<failure message="AssertionError: wrong"/>',
    "skip": '<skipped type="pytest.skip" message="no fp64"/>',
    "xfail": '<skipped type="pytest.xfail" message="known"/>',
}
OPINFO_CLASS = "test/inductor/test_torchinductor_opinfo.py::TestInductorOpInfo"


def opinfo(op, dtype="float32", device="xpu"):
    return f"{OPINFO_CLASS}{device.upper()}::test_comprehensive_{op}_{device}_{dtype}"


def junit(outcomes, attributes='name="pytest"'):
    """`outcomes` maps node ids to an outcome or to the XML inside the element; pairs allow repeats."""
    elements = []
    for test, outcome in outcomes.items() if isinstance(outcomes, dict) else outcomes:
        path, bracket, parameters = test.partition("[")
        *owners, name = path.replace(".py", "").replace("/", ".").split("::")
        names = f"classname={quoteattr('.'.join(owners))} name={quoteattr(name + bracket + parameters)}"
        elements.append(f'<testcase {names} time="0.5">{CHILDREN.get(outcome, outcome)}</testcase>\n')
    return (
        f'<?xml version="1.0"?>\n<testsuites><testsuite {attributes}>\n{"".join(elements)}</testsuite></testsuites>\n'
    )


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def python(*arguments, cwd="."):
    """Standard output and error together, as a CI job keeps them."""
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "CI": "", "COLUMNS": "80"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout


def run_pytest(*arguments, cwd="."):
    return python("-m", "pytest", "-p", "no:cacheprovider", *arguments, cwd=cwd)


class Imported:
    def __init__(self, optrack, *arguments):
        self.reply = optrack("import", *arguments, "--json")
        assert self.reply.code == 0, self.reply.err
        self.run = self.reply.json["runs"][0]
        self.results = {result["case"]: result for result in optrack("show", self.run["id"], "--json").json["results"]}

    @property
    def outcomes(self):
        return {case: r["outcome"] + (" flaky" if r["flaky"] else "") for case, r in self.results.items()}


def flips(optrack, base, new):
    document = optrack("flips", base, new, "--json").json
    return {flip["case"]: flip["change"] for flip in document["flips"]}, document["not_compared"]
