import shlex
import subprocess

import pytest

from optrack.backends.variables import is_inherited_toggle
from optrack.model.cases import Case
from optrack.model.errors import InputError
from optrack.model.repro import repro_commands
from optrack.model.results import Result
from optrack.model.runs import Run, describe_change, run_changes
from optrack.model.secrets import is_secret
from optrack.model.stack import full_stack, known_for_one, parse_overrides, stack_changes
from optrack.model.text import clipped, printable
from optrack.model.variant import Variant


def test_unknown_is_never_changed_and_the_host_is_no_part_of_a_stack():
    old, new = {"driver": "1", "igc": None, "host": "a"}, {"driver": "2", "igc": "2.27", "host": "b"}
    assert stack_changes(old, new) == {"driver": ("1", "2")}


def test_a_wrong_stack_field_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean driver"):
        parse_overrides(["drivr=1"])


def test_unset_empty_and_zero_are_three_values():
    never, unset, empty, zero = (Run({}, "builtin", Variant(env)) for env in ({}, {"X": None}, {"X": ""}, {"X": "0"}))
    assert run_changes(never, unset) == {}
    assert len({run.variant.key for run in (never, unset, empty, zero)}) == 3
    assert describe_change("env.X", *run_changes(unset, empty)["env.X"]) == 'toggle X: unset → ""'


def test_places_are_not_toggles():
    assert all(map(is_inherited_toggle, ["TRITON_INTEL_PREDICATED", "IGC_DisableCodeScheduling", "DISABLE_LLVM_OPT"]))
    assert not any(map(is_inherited_toggle, ["TRITON_CACHE_DIR", "ZE_AFFINITY_MASK", "LD_LIBRARY_PATH", "HOME"]))


def test_secrets():
    assert is_secret("TORCH_HUB_TOKEN", "abcdef") and is_secret("TRITON_MIRROR", "https://me:pw@example.org")
    assert not is_secret("IGC_DEBUG_KEY", "1") and not is_secret("TRITON_MIRROR", "https://example.org")


def test_repro_commands_narrow_a_whole_test_to_its_sample():
    run = Run(full_stack({"device": "xpu"}), "import", Variant({"A": "1", "B": None}))
    assert repro_commands(run, Result(Case("_chunk_cat:float64"), "fail", sample=7)) == (
        "optrack run _chunk_cat:float64:7 --device xpu --env A=1 --unset B --follow-up",
        "env -u B A=1 PYTORCH_OPINFO_SAMPLE_INPUT_INDEX=7 python test/inductor/test_torchinductor_opinfo.py"
        " TestInductorOpInfoXPU.test_comprehensive__chunk_cat_xpu_float64",
    )


def test_a_value_stays_text_in_a_real_shell():
    value = "a 'b' $(echo c) `echo d`;\ne"
    run = Run(full_stack({}), "builtin", Variant({"A": value}, {"x": "1\necho f"}))
    own, native = repro_commands(run, Result(Case("lerp:bool:0"), "fail"))
    assert f"A={value}" in shlex.split(own)
    script = f'python() {{ printf %s "$A"; }}; {native}'
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == value


def test_printable():
    assert printable("\x1b[31mred\x1b[0m\x1b]0;title\x07\r\n\tx\0\x9b\udcff") == "red\n\tx\ufffd\ufffd\ufffd"


def test_clipping_keeps_both_ends():
    assert clipped("a" + "-" * 100 + "z", 4) == "a-\n[… 98 characters left out …]\n-z"


def test_a_run_from_before_ocloc_was_recorded_lacks_nothing():
    today = {"igc_build": "a", "ocloc_build": "none"}
    assert known_for_one({"igc_build": "a"}, today) == []
    assert known_for_one({}, today) == ["igc_build", "ocloc_build"]
