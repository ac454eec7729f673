"""The table of private names is complete, and a name that has gone or changed is never a case's verdict."""

import ast
import os
import re
from pathlib import Path

import pytest
from real import QUICK, need, outcomes_of, suite, write

from optrack.cli.main import invoke
from optrack.runner.host import LocalHost
from optrack.store import recording
from optrack.worker import private_names

ROOT = Path(__file__).parents[2]
PRIVATE = re.compile(r"(torch(\.\w+)*\._(?!_)|triton\.|lit\.)[\w.]+")
KERNEL_SUITE = """
    import triton, triton.language as tl
    from triton.backends.compiler import GPUTarget
    {change}

    @triton.jit
    def double(x):
        at = x + tl.arange(0, 64)
        tl.store(at, tl.load(at) * 2)

    @pytest.mark.parametrize("cache", ["cold", "warm"])
    def test_compile(cache):
        source = triton.compiler.ASTSource(double, {{"x": "*fp32"}})
        assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]
"""
PASSED = {"test_compile[cold]": "pass", "test_compile[warm]": "pass"}


def unlisted_names(source):
    nodes, imported = list(ast.walk(ast.parse(source))), {name: name for name in ("torch", "triton", "lit")}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and not node.level:
            imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            imported |= {alias.asname or alias.name: alias.name for alias in node.names}
    used = set(imported.values())
    for node in nodes:
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr", "patch.object"):
            owner, name = node.args[:2]
            node = ast.Attribute(owner, name.value) if isinstance(name, ast.Constant) else node
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            used.add(f"{imported.get(first, '')}.{rest}")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            # Inductor's config has a section named `triton`.
            used.add(node.value if f"torch._inductor.config.{node.value}" not in private_names.LOSSES else "")
    return {
        name
        for name in filter(PRIVATE.fullmatch, used)
        if not any(f"{known}.".startswith(f"{name}.") or name.startswith(f"{known}.") for known in private_names.LOSSES)
    }


def test_the_table_has_every_private_name_that_the_worker_uses():
    files = [file for file in (ROOT / "optrack/worker").rglob("*.py") if file.name != "private_names.py"]
    assert {(file.name, name) for file in files for name in unlisted_names(file.read_text())} == set()
    new = "from torch._inductor import config\nconfig.novel, torch._C._novel, around('triton.novel'), torch.ones"
    assert unlisted_names(new) == {"torch._inductor.config.novel", "torch._C._novel", "triton.novel"}


@pytest.fixture
def warned(monkeypatch):
    """What each host had to warn of when it closed."""
    found, close = [], LocalHost.close
    monkeypatch.setattr(LocalHost, "close", lambda host: (found.extend(host.warnings()), close(host)))
    return found


def kernel_suite(change=""):
    folder = Path(os.environ.get("OPTRACK_TOOLS", ROOT / ".tools"), "triton-nvidia")
    need(folder.is_dir(), "Triton, which scripts/tools fetches")
    return ("--env", f"PYTHONPATH={folder}", *suite(KERNEL_SUITE.format(change=change)))


def stages(optrack, cache):
    kernels = optrack("show", 1, f"test_it.py::test_compile[{cache}]", "--json").json["results"][0]["kernels"]
    return {stage for stage in ("ttir", "ttgir", "llir", "ptx", "binary") if f"'{stage}'" in str(kernels)}


@pytest.mark.tools
def test_a_real_tritons_stages_are_recorded(optrack, warned):
    reply = optrack("run", "-j", 1, *kernel_suite())
    assert outcomes_of(optrack) == PASSED and reply.code == 0 and not warned
    assert stages(optrack, "cold") == stages(optrack, "warm") == {"ttir", "ttgir", "llir", "ptx", "binary"}


@pytest.mark.tools
def test_a_renamed_triton_method_costs_only_its_recording(optrack, warned):
    arguments = kernel_suite("del triton.compiler.CompiledKernel.launch_metadata")
    warning = "has no triton.compiler.compiler.CompiledKernel.launch_metadata, so a kernel is recorded only"
    assert warning in " ".join(optrack("doctor", "--json", *arguments).json["warnings"])
    warned.clear()
    reply = optrack("run", "-j", 1, *arguments)
    assert reply.code == 0 and outcomes_of(optrack) == PASSED and "ptx" in stages(optrack, "cold")
    assert warning in " ".join(warned)


@pytest.mark.tools
def test_a_changed_signature_costs_only_its_recording(optrack, warned):
    change = """
    import triton.compiler.compiler as compiler
    init = compiler.CompiledKernel.__init__
    compiler.CompiledKernel.__init__ = lambda self, *, parts: init(self, *parts)
    real, compile_now = compiler.CompiledKernel, triton.compile
    def compile_with_keywords(*args, **kwargs):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(compiler, "CompiledKernel", lambda *parts: real(parts=parts))
            return compile_now(*args, **kwargs)
    triton.compile = compile_with_keywords
    """
    assert optrack("run", "-j", 1, *kernel_suite(change)).code == 0
    assert outcomes_of(optrack) == PASSED and "ptx" in stages(optrack, "cold")
    assert "CompiledKernel.__init__ failed (TypeError" in " ".join(warned)


def test_what_was_lost_stays_with_the_run(optrack):
    optrack("run", *suite("def test_a(): pass\nsys.modules['triton'] = type(sys)('triton')"))
    assert any("triton" in warning for warning in optrack("show", "--json").json["run"]["warnings"])


@pytest.mark.torch
def test_the_installed_torch_has_every_name(optrack):
    assert not [line for line in optrack("doctor", *QUICK, "--json").json["warnings"] if "torch._" in line]


@pytest.mark.workers
def test_a_required_name_that_has_gone_is_a_refusal(optrack):
    write("changed/sitecustomize.py", "import lit.worker\ndel lit.worker._execute")
    write("suite/lit.cfg", "import lit.formats\nconfig.test_format = lit.formats.ShTest()\nconfig.suffixes = ['.t']")
    write("suite/a.t", "RUN: true")
    for command in ("run", "doctor"):
        reply = optrack(
            command, "--device", "cpu", "--env", f"PYTHONPATH={Path('changed').absolute()}", "--lit", "suite"
        )
        assert reply.code == 2 and "lit.worker._execute" in reply.out + reply.err


def test_a_fault_in_the_worker_ends_the_run_and_is_no_verdict(optrack, capsys, db):
    arguments = suite("""
        def test_a(): pass
        def test_b(): sys.modules["optrack_worker.engines.pytest"].worst = lambda reports: 1 / 0
        def test_c(): pass
    """)
    assert invoke(["run", "-j", "1", *arguments]) == 4
    assert re.search(r"(?s)fault in optrack.*Traceback.*ZeroDivisionError", capsys.readouterr().err)
    assert not {"test_b", "test_c"} & outcomes_of(optrack, 1).keys() and not recording.unfinished_starts(db, 1)
