"""What Inductor learns about the compiler is shared within a run, and no kernel is."""

from collections import Counter

import pytest
from real import compiler_wrapper, need, write

pytestmark = [pytest.mark.tools, pytest.mark.torch]

#: Notes a kernel's instruction sets, and a probe's name. Probes are emptied, since they take seconds to build.
NOTE = r"""
if grep -q PyInit "$source"; then
    printf '%s\n' "$@" | grep -e '^-m' -e CPU_CAPABILITY | xargs echo flags >> {folder}/kernels
else
    basename "$source" >> {folder}/probes
    rm {folder}/fail-once 2> /dev/null && exit 1
    : > "$source"
fi
"""


def test_a_probe_that_worked_is_not_built_again_until_the_next_run(optrack, tmp_path):
    wrapper = compiler_wrapper("noting-g++", NOTE.format(folder=tmp_path))

    def two_attempts():
        notes = [write(tmp_path / name, "") for name in ("probes", "kernels")]
        reply = optrack("run", "exp:float32:0", "--device", "cpu", "--env", f"CXX={wrapper}", "--repeat", 2, "-j", 1)
        assert reply.code == 0
        return [file.read_text().splitlines() for file in notes]

    probes, kernels = two_attempts()
    need(probes, "a processor whose vector instructions Inductor probes")
    assert len(probes) == len(set(probes))
    assert len(kernels) == 2 and kernels[0] == kernels[1] and "CPU_CAPABILITY" in kernels[0]

    write(tmp_path / "fail-once", "")
    again, _ = two_attempts()
    assert Counter(again) == Counter([probes[0], *probes])
