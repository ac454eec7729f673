import sys
from pathlib import Path

import pytest
from real import outcomes_of, results_of, tool, without_optrack, write
from reports import flips, python

from optrack.model.failures import explain_lit_failure

pytestmark = [pytest.mark.workers, pytest.mark.tools]

MODULE = """
OpCapability Addresses
OpCapability Kernel
OpMemoryModel Physical64 OpenCL
OpEntryPoint Kernel %main "main"
%void = OpTypeVoid
%type = OpTypeFunction %void
%main = OpFunction %void None %type
%entry = OpLabel
{last}
OpFunctionEnd
"""


def lit_suite(tests):
    tools = [(name, tool(name)) for name in ("FileCheck", "spirv-as", "spirv-val")]
    settings = "config.name = 'IGC'\nconfig.test_format = lit.formats.ShTest()\nconfig.suffixes = ['.ll']"
    write("suite/lit.cfg", f"import lit.formats\n{settings}\nconfig.substitutions += {tools}")
    for name, text in tests.items():
        write(f"suite/{name}.ll", text)
    return "--device", "cpu", "--lit", "suite"


def test_every_result_code(optrack):
    validate = "; RUN: spirv-as %s -o - | spirv-val -\n"
    arguments = lit_suite(
        {
            "spirv/valid": validate + MODULE.format(last="OpReturn"),
            "spirv/invalid": validate + MODULE.format(last="OpReturnValue %void"),
            "mismatch": "; RUN: echo add | FileCheck %s\n; CHECK: mul",
            "xfail": "; XFAIL: *\n; RUN: false",
            "xpass": "; XFAIL: *\n; RUN: true",
            "unsupported": "; REQUIRES: regkeys\n; RUN: true",
            "unresolved": "; no RUN line",
            "retried": "; ALLOW_RETRIES: 1\n; RUN: sh -c 'test -e %t || { touch %t; false; }'",
            "segfault": "; RUN: sh -c 'kill -SEGV $$'",
            "slow": "; RUN: sleep 600",
            "excluded": "; RUN: false",
        }
    )
    assert optrack("run", *arguments, "--", "--timeout", 3, "--filter-out", "excluded").code == 1
    assert {
        case.removeprefix("IGC/").removesuffix(".ll"): outcome for case, outcome in outcomes_of(optrack).items()
    } == {
        **{"spirv/valid": "pass", "retried": "pass", "xfail": "xfail", "xpass": "xpass", "unsupported": "skip"},
        **{"spirv/invalid": "fail", "mismatch": "fail", "unresolved": "fail", "segfault": "crash", "slow": "timeout"},
    }
    found = results_of(optrack)
    assert found["IGC/retried.ll"]["flaky"] and not found["IGC/spirv/valid.ll"]["flaky"]
    assert "CHECK: expected string not found" in found["IGC/mismatch.ll"]["message"]


def test_a_toggle_reaches_the_run_lines_and_can_be_bisected(optrack, monkeypatch):
    arguments = lit_suite({"keys": "; RUN: printenv | FileCheck %s\n; CHECK-NOT: IGC_DisableCodeScheduling=1"})
    assert optrack("run", *arguments).code == 0
    monkeypatch.setenv("IGC_DisableCodeScheduling", "1")
    assert optrack("run", *arguments).code == 1
    toggles = ("--toggle", "OTHER=1", "--toggle", "IGC_DisableCodeScheduling=1")
    found = optrack("bisect", "IGC/keys.ll", *toggles, *arguments, "--repeat", 1, "--json")
    assert found.json["culprit"] == ["IGC_DisableCodeScheduling=1"]


def test_the_lit_command_runs_that_test_alone(optrack):
    optrack("run", *lit_suite(dict.fromkeys(("c++", "sub/c++", "abc++"), "; RUN: false")))
    said = without_optrack(optrack, "IGC/c++.ll")
    assert "FAIL: IGC :: c++.ll (1 of 1)" in said


def test_a_folder_that_is_no_suite_is_refused(optrack):
    write("empty/file", "")
    reply = optrack("run", "--lit", "empty")
    assert reply.code == 2 and "lit stopped" in reply.err


def test_tests_that_share_an_id_all_run_and_the_ending_counts(optrack):
    arguments = lit_suite({"same": "; RUN: false"})
    settings = "config.name = 'IGC'\nconfig.test_format = lit.formats.ShTest()\nconfig.suffixes = ['.ll']"
    write("twin/lit.cfg", f"import atexit, os, lit.formats\n{settings}\natexit.register(os.abort)")
    write("twin/same.ll", "; RUN: true")
    optrack("run", *arguments, "-j", 1, "--", "twin", "--order", "lexical")
    assert outcomes_of(optrack) == {"IGC/same.ll": "fail", "@exit": "crash"}


def test_a_run_agrees_with_its_own_log_and_junit_file(optrack):
    tests = {
        "good": "; RUN: true",
        "silent": "; RUN: false",
        "mismatch": "; RUN: echo add | FileCheck %s\n; CHECK: mul",
        "shouts": "; RUN: sh -c 'echo LLVM ERROR: out of registers; exit 1'",
        "unresolved": "; no RUN line",
        "segfault": "; RUN: sh -c 'kill -SEGV $$' | FileCheck %s\n; CHECK: mul",
    }
    optrack("run", *lit_suite(tests), "--label", "local")
    lit = Path(sys.executable).with_name("lit")
    write("lit.log", python(lit, "-v", "-j1", "--xunit-xml-output=lit.xml", "suite").decode())
    write("terse.log", python(lit, "-j1", "--filter-out", "segfault", "suite").decode())
    for file in ("lit.log", "lit.xml", "terse.log"):
        optrack("import", file, "--label", file)
        assert flips(optrack, file, "local")[0].keys() <= ({"IGC/segfault.ll"} if file == "terse.log" else set())
        assert flips(optrack, "local", file)[0] == {}
    hint = optrack("show", "lit.log", "IGC/mismatch.ll").out
    assert "optrack run IGC/mismatch.ll --lit . " in hint and "--pytest" not in hint


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        ("Exit Code: 2\n# error: command failed with exit status: -6", "crash"),
        ("Exit Code: 134 \nCommand Output:", "crash"),
        ("# error: command failed with exit status: 0xc0000005", "crash"),
        ("Exit Code: 2\na.script: line 2:  4127 Aborted   (core dumped) opt a.ll", "crash"),
        ("Exit Code: 2\n+ opt a.ll\nStack dump:\n0. Program arguments: opt", "crash"),
        ("Exit Code: 1\n+ not --crash opt a.ll\nStack dump:\na.ll:3:1: error: CHECK", "fail"),
        ("Exit Code: -9\nTimeout: Reached timeout of 5 seconds", "timeout"),
        ("Exit Code: 1", "fail"),
    ],
)
def test_how_a_test_failed(output, outcome):
    assert explain_lit_failure(output)[0] == outcome
