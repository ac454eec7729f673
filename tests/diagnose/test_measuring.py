"""Searches on a number or on bits. The machine is simulated, so that its noise is seeded; the rest is real."""

import random
from contextlib import nullcontext

import pytest
from fake_lab import Machine
from kernel_runs import kernel

from optrack.model.results import Artifact, Attempt, Inputs
from optrack.runner import session
from optrack.runner.host import Executed

CASE = "abs:float32:0"
SPAN = ("--range", "N={n}", 0, 16)


@pytest.fixture
def bisect(optrack, monkeypatch):
    """Takes a function from the step's toggles to the fields of its attempt."""

    def run(fields, measure, *axis):
        def hosts(request, *_):
            machine, env = Machine(), {name: int(value) for name, value in request.target.given.env.items()}
            machine.attempt = lambda *_: Executed(Attempt(CASE, **{"outcome": "pass", **fields(env)}), 0)
            return nullcontext([machine])

        monkeypatch.setattr(session, "open_hosts", hosts)
        return optrack("bisect", CASE, "--device", "xpu", "--measure", measure, *(axis or SPAN), "--json")

    return run


def timed(level, noise=0.0, name="latency_ms"):
    dice = random.Random(1)
    return lambda env: {"measures": {name: level(env) * dice.gauss(1, noise)}}


def attempts(reply):
    return sum(step["attempts"] for step in reply.json["steps"])


def test_a_noisier_number_gets_more_attempts(bisect):
    steady, noisy = (bisect(timed(lambda env: 11.4 if env["N"] >= 5 else 10, n), "latency_ms") for n in (0.005, 0.04))
    assert steady.json["culprit"] == noisy.json["culprit"] == 5 and attempts(noisy) > 2 * attempts(steady)
    assert "n=5 is the value that slows the case (latency " in steady.json["sentence"] and not noisy.json["also"]


def test_ends_within_their_noise_blame_nothing(bisect):
    reply = bisect(timed(lambda env: 10 + env["N"] / 200, 0.05), "latency_ms")
    assert (reply.code, reply.json["culprit"]) == (3, None) and "beyond their noise" in reply.json["sentence"]


@pytest.mark.parametrize(("first", "second", "culprit", "other"), [(1, 2, 12, 3), (3, -1, 3, 12)])
def test_two_steps_are_both_named_even_if_one_hides_the_other(bisect, first, second, culprit, other):
    reply = bisect(timed(lambda env: 10 + first * (env["N"] >= 3) + second * (env["N"] >= 12), 0.01), "latency_ms")
    assert (reply.json["culprit"], reply.json["also"]) == (culprit, [other])
    assert reply.json["sentence"].startswith("There were 2 steps, not one")


def test_slow_creep_has_no_culprit(bisect):
    reply = bisect(timed(lambda env: 10 + env["N"] / 4), "latency_ms")
    assert (reply.code, reply.json["culprit"]) == (3, None) and "little by little" in reply.json["sentence"]


@pytest.mark.parametrize("axis", [SPAN, ("--toggle", "N=1")])
def test_a_machine_that_slows_down_meanwhile_blames_nothing(bisect, axis):
    clock = iter(range(1000))
    reply = bisect(timed(lambda env: 10 if next(clock) < 5 else 12, 0.005), "latency_ms", *axis, "--repeat", 5)
    assert (reply.code, reply.json["culprit"]) == (3, None) and "machine's own speed" in reply.json["sentence"]


def test_two_toggles_that_each_do_a_part(bisect):
    level = timed(lambda env: 100 - 10 * ("A" in env) - 8 * ("C" in env), 0.005, "tflops")
    reply = bisect(level, "tflops", *(f"--toggle={name}=1" for name in "ABC")).json
    assert reply["culprit"] == ["A=1", "C=1"] and "slows" in reply["sentence"]
    assert "more than one step" in reply["sentence"] and reply["workaround"] == "A=@unset B=@unset C=@unset"


def test_a_step_that_fails_is_no_evidence_on_a_kernels_size(bisect):
    def fields(env):
        built = kernel("k", 1500 if env["N"] >= 8 else 1000)
        made = {"kernels": (built,), "artifacts": (Artifact(built.name, built.stage, built.input_hash),)}
        return made | ({"outcome": "crash"} if env["N"] == 8 else {})

    reply = bisect(fields, "code_bytes")
    assert reply.code == 3 and "(code 1,000 → 1,500 bytes, +50.0%) is from 8 to 9" in reply.json["sentence"]


def test_bits_are_followed_only_on_the_same_inputs(bisect):
    def fields(inputs):
        return lambda env: {"output_hash": 1 + (env["N"] >= 3) + (env["N"] >= 9), "inputs": Inputs(inputs(env), "x")}

    reply = bisect(fields(lambda env: 1), "bits").json
    assert (reply["culprit"], reply["also"], reply["measure"]) == (3, [9], "bits")
    other = bisect(fields(lambda env: 1 + env["N"]), "bits")
    assert other.code == 3 and "other inputs" in other.json["sentence"]


def test_a_measure_that_is_unknown_or_absent(bisect):
    assert "Did you mean" in bisect(timed(lambda env: 1), "latency").err
    assert "it has no tflops" in bisect(timed(lambda env: 1), "tflops").json["sentence"]
