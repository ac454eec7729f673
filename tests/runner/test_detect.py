import shutil
import sys
from pathlib import Path

import pytest
from real import QUICK, commit, compiler_wrapper, git, need, suite, write
from stored import store_run

from optrack.backends.intel_stack import agama_of
from optrack.backends.ptxas import ptxas_stack
from optrack.model.errors import InputError, NoVerdict
from optrack.model.variant import Variant
from optrack.runner.detect.builds import identify, unread_toggles
from optrack.runner.detect.devices import choose_device
from optrack.runner.doctor import network_file_system

XPU_TORCH = {"built_for": "xpu"}


def gpu(name):
    return {"name": name, "driver": "1.6.33578+15", "capabilities": {}}


def stack_of(optrack, *arguments):
    return optrack("doctor", *suite("def test_a(): pass"), *arguments, "--json").json["stack"]


@pytest.mark.tools
def test_igc_is_the_library_that_would_be_loaded(optrack, tmp_path):
    library = need(next(Path("/usr/lib").glob("*/libigc.so.1"), None), "libigc1")
    system = stack_of(optrack)
    assert system["igc"].startswith("1.0.") and system["driver"] is None and system["agama"] is None

    (tmp_path / "igc").mkdir()
    with open(shutil.copy(library, tmp_path / "igc"), "ab") as patched:
        patched.write(b"another build")
    write("optrack.toml", '[stacks.patched]\nlibrary_path = ["igc"]')
    swapped = stack_of(optrack, "--on", "patched")
    assert "+local." in swapped["igc"] and swapped["igc_build"] != system["igc_build"]
    assert stack_of(optrack, "--env", f"LD_LIBRARY_PATH={tmp_path / 'igc'}") == swapped


@pytest.mark.torch
def test_a_set_up_script_and_overrides(optrack):
    write("cxx", "#!/bin/sh\necho my compiler 3")
    write("setvars.sh", "echo hello\n[ $# = 0 ] && export CXX=$PWD/cxx SYCL_UR_TRACE=1")
    write("optrack.toml", '[stacks.oneapi]\nsetup = "setvars.sh"\n[stacks.broken]\nsetup = "none.sh"')
    arguments = suite("def test_a(): pass")
    run = optrack("run", *arguments, "--on", "oneapi", "--stack", "agama=1222", "--json").json["runs"][0]
    assert (run["stack"]["compiler"], run["stack"]["agama"], run["env"]) == (
        "my compiler 3",
        "1222",
        {"SYCL_UR_TRACE": "1"},
    )
    assert run["stack"]["torch"].startswith("2.13.0") and len(run["stack"]["torch_commit"]) == 40
    assert "none.sh failed" in optrack("run", *arguments, "--on", "broken").err


def test_another_python_needs_no_optrack_but_needs_torch(optrack):
    bare = write("bare-python", f'#!/bin/sh\nexec {sys.executable} -I -S "$@"')
    reply = optrack("run", "exp", "--python", bare)
    assert reply.code == 2 and "has no torch" in reply.err
    assert "not an executable" in optrack("run", "exp", "--python", "/no/python").err
    assert "does not work here" in optrack("run", "exp", "--python", shutil.which("false")).err


def test_a_build_is_its_commit_its_edits_and_its_files(tmp_path):
    source = write("triton/python/triton/__init__.py", "")
    library = write("triton/python/triton/_C/libtriton.so", "one")
    package = {"folder": str(source.parent), "version": "3.6.0+git1a2b3c4d"}
    assert identify("triton", package)["triton_commit"] == "1a2b3c4d"

    write("triton/.gitignore", "*.so")
    git("triton", "init")
    head = commit("triton", "First")
    clean = identify("triton", package)
    library.write_text("two")
    rebuilt = identify("triton", package)
    source.write_text("edited")
    edited = identify("triton", package)
    assert (clean["triton_commit"], clean["triton_edits"], rebuilt["triton_edits"]) == (head, "none", "none")
    assert edited["triton_edits"] != "none"
    assert len({build["triton_build"] for build in (clean, rebuilt, edited)}) == 3


def test_a_toggle_that_was_split_is_set_under_its_new_names():
    library = write("triton/_C/libtriton.so", "\0TRITON_INTEL_PREDICATED_LOAD\0TRITON_INTEL_PREDICATED_STORE\0")
    triton = {"folder": str(library.parent.parent), "version": "3.7.0"}
    variant = Variant({"TRITON_INTEL_PREDICATED": "0", "TRITON_INTEL_PREDICATED_LOAD": "0", "TRITON_GONE": None})
    assert unread_toggles(variant, None, triton) == [
        "Triton 3.7.0 has split TRITON_INTEL_PREDICATED in two, so optrack sets TRITON_INTEL_PREDICATED_STORE=0."
    ]
    assert unread_toggles(Variant({"TRITON_INTEL": "0"}), None, triton) == [
        "TRITON_INTEL has no effect: Triton 3.7.0 does not read it."
        " Did you mean TRITON_INTEL_PREDICATED_LOAD, TRITON_INTEL_PREDICATED_STORE?"
    ]


@pytest.mark.torch
def test_the_warning_stays_with_the_run(optrack):
    arguments = suite("def test_a(): pass")
    optrack("run", *arguments, "--env", "TORCHINDUCTOR_EMULATE_PRECISION_CASTS=1")
    optrack("run", *arguments, "--env", "TORCHINDUCTOR_EMULATE_PRECISION_CAST=1")
    notes = [note for note in optrack("flips", "--json").json["notes"] if "does not read" in note]
    assert len(notes) == 1 and "Did you mean TORCHINDUCTOR_EMULATE_PRECISION_CASTS" in notes[0]


def test_workers_spread_over_the_gpus_of_one_model():
    probe = {"torch": XPU_TORCH, "gpus": [gpu("B580"), gpu("A770"), gpu("B580")]}
    chosen = choose_device("auto", probe, {"ZE_AFFINITY_MASK": "2,5,7"})
    assert (chosen.kind, chosen.name, chosen.driver) == ("xpu", "B580", "1.6.33578+15")
    assert chosen.masks == ({"ZE_AFFINITY_MASK": "2"}, {"ZE_AFFINITY_MASK": "7"})
    assert choose_device("xpu:1", probe, {}).masks == ({"ZE_AFFINITY_MASK": "1"},)
    with pytest.raises(InputError, match="0 to 2"):
        choose_device("xpu:3", probe, {})


def test_auto_never_falls_back_to_the_cpu(optrack, db):
    with pytest.raises(NoVerdict, match="XPU build"):
        choose_device("auto", {"torch": XPU_TORCH, "gpus": []}, {})
    here = optrack("doctor", "--pytest", suite("def test_a(): pass")[-1], "--json").json["stack"]
    if here["device"] != "cpu":
        pytest.skip("this host has a GPU")
    store_run(db, {"exp:float32:0": "pass"}, stack={"host": here["host"]})
    reply = optrack("run", "--pytest", "suite")
    assert reply.code == 3 and "had a GPU in run 1" in reply.err
    assert optrack("run", "--pytest", "suite", "--device", "cpu").code == 0
    assert optrack("run", "--pytest", "suite", "--device", "xpu").code == 2


@pytest.mark.parametrize(
    ("igc", "ocloc", "agama"),
    [
        ("2.27.10-1222~24.04", "25.48.36300.8-1222~24.04", "1222"),
        ("2.32.7+21184", "26.22.38646.6-0", "38646.6"),
        ("1.0.12504.6-1+deb12u1", None, None),
        (None, None, None),
    ],
)
def test_agama(igc, ocloc, agama):
    assert agama_of(igc, ocloc) == agama


def test_a_network_file_system_is_recognised():
    mounts = {"/": "ext4", "/home": "nfs4", "/home/me/fast": "xfs"}
    found = [
        network_file_system(Path(path), mounts) for path in ("/home/me/a.db", "/home/me/fast/a.db", "/homely/a.db")
    ]
    assert found == ["nfs4", None, None]


@pytest.mark.torch
@pytest.mark.parametrize(
    ("tamper", "said"),
    [
        (":", "Ready to run."),
        ("echo 'no licence today' >&2; exit 1", "no licence today"),
        ("""sed -i 's/(3\\.0)/(4.0)/' "$source" """, "wrongly for 63 of 64"),
    ],
    ids=["good", "cannot compile", "miscompiles"],
)
def test_doctor_tries_a_kernel(optrack, tamper, said):
    reply = optrack("doctor", *QUICK, "--env", f"CXX={compiler_wrapper('my-g++', tamper)}")
    assert said in reply.out and reply.code == (0 if tamper == ":" else 2)


def test_doctor_needs_no_torch_for_a_suite(optrack):
    write("no-torch/sitecustomize.py", "import sys\nsys.modules['torch'] = None")
    arguments = suite("def test_a(): pass")
    reply = optrack("doctor", *arguments, "--env", f"PYTHONPATH={Path('no-torch').absolute()}", "--json")
    assert reply.code == 0 and reply.json["stack"]["torch"] is None


def test_ptxas_is_its_version_and_its_file():
    programs = [
        str(write(name, f"#!/bin/sh\n# {name}\necho 'Cuda compilation tools, release 12.8, V{version}'"))
        for name, version in (("bundled", "12.8.93"), ("patched", "12.8.93"), ("torchs", "13.0.88"))
    ]
    stacks = [ptxas_stack(chosen, {}) for chosen in (programs[:1] * 2, programs[1:2], programs[::2])]
    assert [stack["ptxas"] for stack in stacks] == ["12.8.93", "12.8.93", "12.8.93, 13.0.88"]
    assert len({stack["ptxas_build"] for stack in stacks}) == 3
    assert ptxas_stack([], {}) == {}
