"""Intel's compiler record, on two real IGCs and the SPIR-V of a real Triton."""

import os
import random
import re
import shutil
from functools import partial

import pytest
from real import fetched, write

from optrack.backends.elf import elf_sections
from optrack.backends.intel_stack import driver_stack
from optrack.backends.ocloc import OCLOC, version_of_igc
from optrack.backends.pipeline import normalize_elf
from optrack.backends.ptxas import PTXAS
from optrack.kernels import ir
from optrack.model.kernels import Stats
from optrack.model.results import Artifact
from optrack.model.stack import stack_changes

LARGE = "-cl-intel-256-GRF-per-thread"
BOTH = pytest.mark.parametrize("igc", ["igc-old", "igc-new"])


@pytest.fixture
def compiled(built, intel_kernels):
    return partial(lambda igc, name, **more: built(OCLOC, igc, intel_kernels, name, **more), arch="pvc")


def identify(program, **env):
    return OCLOC.identify(str(program), {**os.environ, **env})


@pytest.mark.tools
def test_each_ocloc_names_its_igc_and_another_program_none(tmp_path):
    old, new = (identify(fetched(f"{igc}/ocloc")) for igc in ("igc-old", "igc-new"))
    assert old["igc"].startswith("1.0.12504") and new["igc"].startswith("2.") and old["igc_build"] != new["igc_build"]
    assert identify("true") == identify(tmp_path / "missing") == identify(fetched("ptxas-new/ptxas")) == {}


@pytest.mark.tools
def test_an_igc_that_is_swapped_in_is_another_build(tmp_path):
    real = fetched("igc-old/ocloc")
    script = real.read_text().replace("${0%/*}", str(real.parent)).replace("-path ", "-path $SWAPPED:")
    wrapper = write(tmp_path / "ocloc", script)
    copy = shutil.copy(next(real.parent.rglob("libigc.so.1")), tmp_path)
    with open(copy, "ab") as file:
        file.write(b"rebuilt")
    before, after = identify(wrapper, SWAPPED=str(tmp_path / "none")), identify(wrapper, SWAPPED=str(tmp_path))
    assert before["igc_build"] == identify(real)["igc_build"]
    assert after["igc"] == before["igc"] and after["igc_build"] != before["igc_build"]


@pytest.mark.tools
def test_every_truncation_and_foreign_file_is_a_flaw(intel_kernels):
    assert {OCLOC.flaw(file.read_bytes()) for file in intel_kernels.glob("*/*.spv")} == {None}
    module = next(intel_kernels.glob("*/chunk_f64.spv")).read_bytes()
    assert all("truncated" in OCLOC.flaw(module[:size]) for size in range(4, len(module)))
    assert "not SPIR-V" in OCLOC.flaw(next(intel_kernels.glob("*/add.llir")).read_bytes())
    assert "empty" in OCLOC.flaw(b"") and "damaged" in OCLOC.flaw(module + bytes(8))


@pytest.mark.parametrize(
    ("target", "arch"),
    [
        ({"architecture": 0x30F000700}, "pvc"),
        ({"architecture": 0x30DC00800}, "12.55.8"),
        ({"architecture": 0x30DC00800, "arch": "dg2"}, "dg2"),
        ({"architecture": 0x9900000000000000, "arch": "unknown"}, None),
        ({"name": "Intel(R) Arc(TM) A770 Graphics"}, None),
        ("odd", None),
    ],
)
def test_the_arch_is_read_and_never_guessed(target, arch):
    assert OCLOC.build_of({"target": {"arch": target}}, b"").arch == arch


@pytest.mark.parametrize(
    ("mode", "flags"),
    [("default", "-g"), (["small", "large"], "-g"), ("large", f"-g {LARGE}"), ("256", f"-g {LARGE}")],
)
def test_only_a_register_flag_that_the_user_asked_for_is_kept(mode, flags):
    assert OCLOC.build_of({"grf_mode": mode, "build_flags": f"-g {LARGE}"}, b"").flags == flags


@pytest.mark.tools
@BOTH
def test_a_small_kernel_builds_under_any_file_name(compiled, igc):
    made = compiled(igc, "softmax", file="a b.1.spv", arch="12.55.8")
    assert made.build.triton.startswith("3.3") and made.stats.code_bytes > 1000
    assert made.stats[1:] == Stats(None, 128, 0, 32, made.build.shared_bytes, spills=False)[1:]
    assert OCLOC.retry(made.build, made.stats) is None


@pytest.mark.tools
@BOTH
def test_a_kernel_that_spills_is_built_again(compiled, igc):
    first = compiled(igc, "scan")
    assert first.stats.spills and f"spilled around {first.stats.spill_estimate}\n" in first.log
    assert (first.stats.spill_bytes is None) == (igc == "igc-old")
    assert OCLOC.statistics("scan", first.binary, first.build, None).spills
    again = OCLOC.retry(first.build, first.stats)
    second = compiled(igc, "scan", flags=again.flags)
    assert (first.stats.registers, second.stats.registers) == (128, 256)
    assert OCLOC.retry(again, first.stats) is None


@pytest.mark.parametrize(
    ("triton", "native", "spilled", "again"),
    [
        ("3.5.1", False, 64, False),
        ("3.5.1", True, 64, True),
        ("3.6.0", True, 1000, False),
        ("3.6.0", False, None, True),
        ("3.6.0", True, None, False),
        ("3.8.0+git1", False, 1001, True),
        ("3.9.0", False, 64, True),
        (None, False, 64, True),
    ],
)
def test_each_triton_has_its_own_threshold(triton, native, spilled, again):
    build = OCLOC.build_of({"triton_version": triton, "generate_native_code": native}, b"")
    assert bool(OCLOC.retry(build, Stats(spill_bytes=spilled, spills=True))) is again


@pytest.mark.parametrize(
    ("metadata", "spilled", "registers"),
    [
        ({"is_lts": False}, 2175, None),
        ({"is_lts": False}, 2176, 256),
        ({"is_lts": True}, 64, 256),
        ({"arch": "cri"}, 64, 512),
        ({"arch": "cri", "triton_version": "3.8.0"}, 2000, 256),
        ({"num_warps": 64, "generate_native_code": True}, 64, None),
        ({"num_warps": 32, "generate_native_code": True}, 64, 256),
        ({"generate_native_code": True}, None, None),
    ],
)
def test_the_newest_triton_goes_by_the_driver_the_device_and_the_warps(metadata, spilled, registers):
    build = OCLOC.build_of({"triton_version": "3.9.0", **metadata}, b"")
    again = OCLOC.retry(build, Stats(spill_bytes=spilled, simd=32, spills=True))
    assert (again and again.flags) == (registers and f"-cl-intel-{registers}-GRF-per-thread")


@pytest.mark.parametrize(("native", "arch"), [(False, "12.71.4"), (True, "mtl")])
def test_meteor_lake_is_built_for_under_the_name_that_its_builder_uses(native, arch):
    metadata = {"target": {"arch": {"architecture": 0x311C00400}}, "generate_native_code": native}
    assert OCLOC.build_of(metadata, b"").arch == arch


@pytest.mark.tools
def test_a_family_of_devices_gives_the_statistics_of_its_first(compiled):
    made = compiled("igc-new", "add", arch="pvc,dg2")
    assert made.binary.startswith(b"!<arch>") and made.stats == compiled("igc-new", "add").stats


@pytest.mark.tools
def test_a_binary_without_code_has_no_statistics_and_a_damaged_one_raises_nothing(compiled):
    made = compiled("igc-new", "add")
    for binary in (b"", made.module, made.binary[:-100], made.binary.replace(b".text", b".none")):
        assert OCLOC.statistics("add", binary, made.build, made.log) is None
    chance = random.Random(0)
    for _ in range(300):
        damaged = bytearray(made.binary)
        for _ in range(8):
            damaged[chance.randrange(-4000, 64)] = chance.randrange(256)
        assert isinstance(OCLOC.statistics("add", bytes(damaged), made.build, None), Stats | None)


@pytest.mark.tools
def test_the_format_version_is_not_hashed_but_the_registers_are(compiled):
    binary = compiled("igc-new", "add").binary
    newer = re.sub(rb"(version: +')\d", rb"\g<1>9", binary)
    assert newer != binary and normalize_elf(newer) == normalize_elf(binary)
    assert normalize_elf(re.sub(rb"(grf_count: +)128", rb"\g<1>256", binary)) != normalize_elf(binary)


@pytest.mark.tools
@BOTH
def test_native_code_holds_the_module_that_it_was_built_from(compiled, igc):
    made = compiled(igc, "add")
    assert OCLOC.unpack(made.binary) == (made.module, made.binary) and OCLOC.unpack(made.module) == (made.module, None)
    assert ".text.add" in dict(elf_sections(made.binary))


@pytest.mark.tools
def test_binaries_are_diffed_as_assembly(compiled, monkeypatch):
    artifacts = [Artifact("add", "binary", 1, compiled(igc, "add").binary) for igc in ("igc-old", "igc-new")]
    monkeypatch.setenv("PATH", str(fetched("igc-old")), prepend=os.pathsep)
    assert "no installed disassembler" in ir.readable(artifacts[0])
    monkeypatch.setenv("PATH", str(fetched("igc-new")), prepend=os.pathsep)
    old, new = map(ir.readable, artifacts)
    assert "send.ugm" in old and "grf_count" in new and "version:" not in new and " \n" not in new
    assert any(re.match(r"[-+].* mov \(", line) for line in ir.unified_diff("binary", old, new))


@pytest.mark.tools
def test_a_wrapper_round_the_same_igc_is_another_ocloc(tmp_path):
    real = fetched("igc-new/ocloc")
    wrapper = write(tmp_path / "bin/ocloc", f'#!/bin/sh\nexec "{real}" "$@"\n')
    wrapper.chmod(0o755)
    plain, wrapped = identify(real), identify(wrapper)
    assert set(stack_changes(plain, wrapped)) == {"ocloc_build"}

    def on_path():
        return driver_stack({**os.environ, "PATH": f"{wrapper.parent}:{os.environ['PATH']}"})["ocloc_build"]

    assert on_path() == wrapped["ocloc_build"]
    wrapper.write_text("#!/bin/sh\nexit 1\n")
    assert on_path() not in (None, wrapped["ocloc_build"])


@pytest.mark.tools
def test_a_wrapper_round_the_same_ptxas_is_another_build(tmp_path):
    real = fetched("ptxas-new/ptxas")
    wrapper = write(tmp_path / "ptxas", f'#!/bin/sh\nexec "{real}" "$@"\n')
    wrapper.chmod(0o755)
    plain, wrapped = (PTXAS.identify(str(program), os.environ) for program in (real, wrapper))
    assert set(stack_changes(plain, wrapped)) == {"ptxas_build"}


@pytest.mark.parametrize("folder", ["1.0.17791.18", "1.0.17791.18+1"])
def test_debians_igc_is_named_after_its_source_folder(tmp_path, folder):
    source = f"/build/reproducible-path/intel-graphics-compiler-{folder}/IGC/VectorCompiler"
    assert version_of_igc(write(tmp_path / "libigc.so.1.0.1", source)) == "1.0.17791.18"


def test_a_better_name_for_the_same_unpacked_igc_is_no_change():
    old = {"igc": "1.0.1+local.dca25831"}
    assert not stack_changes(old, {"igc": "1.0.12504.6+local.dca25831", "ocloc_build": "none"})
    assert stack_changes(old, {"igc": "1.0.1+local.e1313901"})


@pytest.mark.tools
def test_a_pyyaml_without_libyaml_reads_the_same_statistics(compiled, monkeypatch):
    made = compiled("igc-new", "softmax", arch="pvc")
    monkeypatch.setattr("yaml.__with_libyaml__", False)
    monkeypatch.delattr("yaml.CSafeLoader")
    assert OCLOC.statistics("softmax", made.binary, made.build, made.log) == made.stats is not None


def test_the_last_number_of_registers_is_the_one_that_igc_gets():
    build = OCLOC.build_of({"build_flags": "-cl-intel-128-GRF-per-thread -g -cl-intel-256-GRF-per-thread"}, b"")
    assert OCLOC.arguments("k.spv", build)[-1] == "-g -cl-intel-256-GRF-per-thread"
