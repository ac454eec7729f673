"""Kernels that a case builds and never launches, as autotuning does."""

import pytest
from real import fetched, outcomes_of, suite, write

pytestmark = [pytest.mark.torch, pytest.mark.tools]


def test_a_quick_check_sees_an_igc_that_refuses_a_kernel_which_was_never_launched(optrack, xpu_sim):
    *_, flag, folder = suite("""
        import torch, triton, triton.language as tl

        @triton.jit
        def winner(x):
            tl.store(x, 1.0)

        @triton.jit
        def loser(x):
            tl.store(x, 2.0)

        def test_launches_one_of_two():
            x = torch.zeros(1, device="xpu")
            loser.warmup(x, grid=(1,))._init_handles()
            winner[(1,)](x)
            assert x.item() == 1
    """)
    script = f'#!/bin/sh\ncase "$*" in *loser.spv*) exit 1 ;; esac\nexec {fetched("igc-new/ocloc")} "$@"\n'
    (ocloc := write("ocloc", script)).chmod(0o755)
    check = ("check", *xpu_sim, flag, folder, "-j", 1, "--confirm", 1)
    assert optrack(*check, "--accept").code == 0
    assert optrack(*check, "--quick", "--tool", ocloc.absolute(), "--label", "new").code == 1
    assert outcomes_of(optrack, "new") == {"test_launches_one_of_two": "fail"}
