"""Launch folders of Intel's real Triton, executed by Intel's OpenCL runtime for CPUs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from launches import add_launch, launch_folder, subtracting
from real import fetched, results_of

from optrack.backends.spirv_runner import launch_files
from optrack.kernels.launch_folder import Flaw, read, read_converted

pytestmark = pytest.mark.tools

REPLAY = ("run", "--replay", "launches", "--device", "opencl", "-j", 1)


def by_kernel(optrack):
    return {case[len("launch/") :].partition("@")[0]: result for case, result in results_of(optrack).items()}


def edit(folder, change):
    described = json.loads((folder / "launch.json").read_bytes())
    change(described)
    (folder / "launch.json").write_text(json.dumps(described))


def test_same_bits_drift_and_a_missing_feature(optrack, opencl, intel_kernels):
    x = np.random.default_rng(0).standard_normal((4, 700), np.float32)
    add_launch("launches/add", intel_kernels)
    # NumPy's exponential rounds in another way.
    launch_folder("launches/softmax", intel_kernels, "softmax", 4, [x], np.exp(x) / np.exp(x).sum(1)[:, None], 700)
    ones = np.ones((64, 64), np.float16)
    launch_folder("launches/deep/mm", intel_kernels, "matmul", 1, [ones, ones], np.full((64, 64), 64, np.float32), 64)
    reply = optrack(*REPLAY)
    results = by_kernel(optrack)
    assert (reply.code, {name: result["outcome"] for name, result in results.items()}) == (
        0,
        {"add": "pass", "softmax": "pass", "matmul": "skip"},
    )
    assert not results["add"]["message"] and "within the tolerance" in results["softmax"]["message"]
    assert "1 launch gave other bits" in reply.out
    assert "lacks a feature" in results["matmul"]["message"]
    run = optrack("runs", "--json").json["runs"][0]
    assert (run["engine"], run["stack"]["device"], run["stack"]["torch"]) == ("replay", "opencl", None)
    assert run["stack"]["driver"] and not run["stack"]["igc"]


def test_a_broken_kernel_gets_a_ticket_that_reproduces_it(optrack, opencl, intel_kernels):
    module = add_launch("launches", intel_kernels) / "add.spv"
    module.write_bytes(subtracting(module.read_bytes()))
    assert optrack(*REPLAY).code == 1
    ((case, result),) = results_of(optrack).items()
    assert (result["kind"], result["mismatch"]["count"], result["mismatch"]["total"]) == ("mismatch", 2800, 2800)
    assert "buffer 2 (28, 100)" in optrack("show", "latest", case).out

    assert optrack("bundle", "latest", case, "-o", "ticket", "--json").json["reproduced"] is True
    done = subprocess.run(["ticket/replay.sh"], env={**os.environ, "PYTHON": sys.executable}, capture_output=True)
    assert (done.returncode, b"2800 / 2800" in done.stdout) == (1, True)
    assert optrack("run", "--replay", "ticket/launch", "--device", "opencl").code == 1
    assert list(results_of(optrack)) == [case]


def test_a_stray_write_and_a_crash_are_charged_to_their_own_launch(optrack, opencl, intel_kernels):
    add_launch("launches/good", intel_kernels)
    add_launch("launches/stray", intel_kernels, n=2803)
    wild = add_launch("launches/wild", intel_kernels, n=2**31 - 1)
    edit(wild, lambda launch: launch.update(grid=[2**21 - 1, 1, 1]))
    edit(add_launch("launches/short", intel_kernels), lambda launch: launch["args"].pop())
    assert optrack(*REPLAY).code == 1
    said = sorted((result["outcome"], result["message"] or "") for result in results_of(optrack).values())
    assert [outcome for outcome, _ in said] == ["crash", "fail", "fail", "pass"]
    assert "guard bytes past buffer 2" in said[1][1] and "takes 4 arguments" in said[2][1]


def test_from_ttir_the_recorded_module_is_not_used(optrack, opencl, intel_kernels, intel_triton):
    module = add_launch("launches", intel_kernels) / "add.spv"
    module.write_bytes(subtracting(module.read_bytes()))
    Path("sitecustomize.py").write_text("import sample_kernels\nsample_kernels.target()\n")
    assert optrack(*REPLAY, "--from", "ttir").code == 0
    (case,) = results_of(optrack)
    kernels = optrack("show", "latest", case, "--json").json["results"][0]["kernels"]
    assert {"llir", "spv"} <= {kernel["stage"] for kernel in kernels}


@pytest.mark.torch
def test_a_folder_for_spirvrunner_is_held_to_its_expected_output(optrack, opencl, intel_kernels):
    import torch

    folder, x, y = Path("launches"), torch.arange(9.0)[1:], torch.ones(8)
    module = next(intel_kernels.glob("*/add.spv"))
    folder.mkdir(), (folder / "add.spv").write_bytes(module.read_bytes())
    for name, tensor in {"tensor_0": x, "tensor_1": y, "tensor_2": torch.zeros(8), "expected_output": x + y}.items():
        torch.save(tensor, folder / f"{name}.pt")
    arguments = [{"name": f"tensor_{number}", "type": "tensor"} for number in range(3)]
    described = {"gridX": 1, "gridY": 1, "gridZ": 1, "num_warps": 4, "threads_per_warp": 32, "shared_memory": 0}
    described |= {"kernel_name": "add", "spv_name": "add.spv", "build_flags": ""}
    described["argument_list"] = [*arguments, {"type": "scalar", "value": 8, "ctype": "i32"}]
    (folder / "args_data.json").write_text(json.dumps(described))
    assert optrack(*REPLAY).code == 0
    assert [each.get("compared") for each in read_converted(folder, launch_files)[0].args] == [False, False, None, None]
    torch.save(x - y, folder / "expected_output.pt")
    assert (optrack(*REPLAY).code, by_kernel(optrack)["add"]["kind"]) == (1, "mismatch")
    for saved, words in ((x[:4], "another dtype or shape"), (print, "it names __builtin__.print")):
        torch.save(saved, folder / "expected_output.pt")
        refused = optrack(*REPLAY)
        assert (refused.code, words in refused.err) == (2, True)


def test_folders_that_differ_only_in_their_warps_are_two_launches(optrack, opencl, intel_kernels):
    alone = read(add_launch("launches/b", intel_kernels))[0].case
    described = add_launch("launches/a", intel_kernels) / "add.json"
    described.write_text(json.dumps({**json.loads(described.read_text()), "num_warps": 1}))
    add_launch("launches/c", intel_kernels)
    assert optrack(*REPLAY).code == 1
    outcomes = {case: result["outcome"] for case, result in results_of(optrack).items()}
    assert (outcomes.pop(alone), list(outcomes.values())) == ("pass", ["fail"])


FROM_SOURCE = """
import json, sys
from pathlib import Path
from triton.backends.nvidia.compiler import CUDABackend
from optrack.worker.engines.replay import _compiled

source = next(Path(sys.argv[1]).glob("*/softmax.source"))
given = "softmax", source.read_bytes(), json.loads(source.with_suffix(".json").read_bytes())
print(_compiled(*given, unoptimized=True)[0][:4])
chosen = {"enable_reflect_ftz": False, "build_flags": "-cl-fp32-correctly-rounded-divide-sqrt"}
_, made = _compiled("softmax", source.with_suffix(".ttir").read_bytes(), {**given[2], **chosen}, unoptimized=False)
assert {key: made[key] for key in chosen} == chosen
CUDABackend.make_ttir = staticmethod(lambda *_: sys.exit("a broken pass"))
_compiled(*given, unoptimized=True)
"""


def test_from_its_source_a_kernel_goes_through_tritons_first_passes(nvidia_kernels, tmp_path):
    env = {**os.environ, "PYTHONPATH": str(fetched("triton-nvidia")), "TRITON_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run([sys.executable, "-c", FROM_SOURCE, nvidia_kernels], env=env, capture_output=True, text=True)
    assert ("ELF" in done.stdout, done.stderr.strip()) == (True, "a broken pass")


def test_a_whole_number_may_be_written_with_a_point(tmp_path, intel_kernels):
    folder = add_launch(tmp_path / "launch", intel_kernels)
    plain, _ = read(folder)
    (folder / "launch.json").write_text(json.dumps(json.loads((folder / "launch.json").read_bytes(), parse_int=float)))
    assert read(folder)[0].case == plain.case


def argument(position, **changes):
    return lambda folder: edit(folder, lambda launch: launch["args"][position].update(changes))


def cut(name, size):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:size])


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda folder: (folder / "2.after").unlink(), "it has no file 2.after"),
        (lambda folder: (folder / "launch.json").unlink(), "it has no file launch.json"),
        (lambda folder: (folder / "add.json").write_text("{}"), "how many threads"),
        (lambda folder: (folder / "launch.json").write_text("[" * 100_000), "launch.json cannot be read"),
        (cut("1.before", 40), "1.before and 1.after differ in size"),
        (cut("add.spv", 400), "add.spv cannot be built, because it is truncated"),
        (cut("launch.json", 30), "launch.json cannot be read"),
        (argument(0, offset=11_204), "the offset of argument 0 is outside its buffer"),
        (argument(0, offset=-4), "the offset of argument 0 is outside its buffer"),
        (argument(0, offset=2), "ends inside a float32"),
        (argument(1, shape=[29, 100]), "the shape of argument 1 reaches past its buffer"),
        (argument(1, buffer=7), "not numbered from 0"),
        (argument(1, dtype="object"), "unknown dtype"),
        (argument(3, value=2.5), "does not fit its type, i32 (it is 2.5)"),
        (argument(3, value=2**31), "does not fit its type, i32"),
        (lambda folder: edit(folder, lambda launch: launch.update(kernel="../add")), "not a kernel's name"),
        (lambda folder: edit(folder, lambda launch: launch.update(grid=[3, 1])), "not three counts"),
    ],
)
def test_a_damaged_launch_is_named_and_nothing_runs(optrack, intel_kernels, damage, words):
    add_launch("launches/good", intel_kernels)
    damage(add_launch("launches/bad", intel_kernels))
    reply = optrack(*REPLAY)
    assert (reply.code, Path("results.db").exists()) == (2, False)
    assert "launches/bad cannot be replayed" in reply.err and words in reply.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--replay", "empty/"), "holds no launch"),
        (("--replay", "nowhere"), "--replay takes a run or a folder"),
        (("--replay", "launches", "--device", "cpu"), "--device opencl"),
        (("--replay", "launches", "--device", "opencl", "--from", "binary"), "replays from spv or ttir"),
        (("--replay", "launches", "--device", "opencl:9"), "There is no opencl:9"),
        (("--replay", "launches", "--record"), "--record cannot go with --replay"),
        (("add", "--from", "ttir"), "--from goes with --replay"),
        (("add", "--device", "opencl"), "--device opencl goes with --replay"),
    ],
)
def test_wrong_usage(optrack, opencl, intel_kernels, arguments, words):
    add_launch("launches", intel_kernels)
    Path("empty").mkdir()
    reply = optrack("run", *arguments)
    assert (reply.code, words in reply.err) == (2, True), reply.err


@pytest.mark.parametrize(
    ("file", "changes", "words"),
    [
        ("0.recipe", {"bytes": 1 << 50}, "does not give a size"),
        ("0.recipe", {"bytes": 400}, "reaches past its buffer"),
        ("0.recipe", {"dtype": "float64"}, "has not its buffer's dtype"),
        ("0.recipe", {"low": 2}, "has no range that fits float32"),
        ("0.recipe", {"high": "1"}, "has no range that fits float32"),
        ("0.recipe", {"order": "rising"}, "cannot have the order 'rising'"),
        ("2.digest", {"hash": 7}, "has no `hash`"),
        ("2.digest", {"sample": "AAAA"}, "does not fit its buffer"),
        ("2.digest", {"sample": "?"}, "is not base64"),
        ("witness.metadata", {}, "how many threads"),
    ],
)
def test_a_damaged_recipe_or_digest_is_named(tmp_path, intel_kernels, file, changes, words):
    folder = add_launch(tmp_path / "launch", intel_kernels)
    sides = {"recipe": {"bytes": 11_200, "dtype": "float32", "low": -1, "high": 1}, "digest": {"hash": None}}
    files = {f"{number}.{side}": fields for number in range(3) for side, fields in sides.items()}
    for name, fields in files.items():
        (folder / name).write_text(json.dumps(fields))
    assert read(folder)[0].made_up
    (folder / file).write_text(json.dumps(files.get(file, {}) | changes))
    with pytest.raises(Flaw, match=words):
        read(folder)
