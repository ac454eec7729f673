from dataclasses import replace

from optrack.model.stack import full_stack
from optrack.model.variant import Variant
from optrack.runner.detect.devices import Device
from optrack.runner.detect.stack import Detected
from optrack.runner.reuse import reuse_folder

FOUND = Detected(full_stack({"device": "xpu"}), Variant(), Device("xpu", "B580", "1", {"eus": "160"}), (), ())


def folder(stack=None, env=None, config=None, **device):
    changed = {"stack": {**FOUND.stack, **(stack or {})}, "variant": Variant(env or {}, config or {})}
    return reuse_folder(replace(FOUND, device=replace(FOUND.device, **device), **changed), "builtin")


def test_only_what_lies_below_inductor_is_left_out_of_the_key():
    below = folder({"driver": "2", "igc_build": "2"}, {"IGC_Key": "1", "TRITON_INTEL_PREDICATED_LOAD": "0"}, driver="2")
    assert below == folder()
    others = [
        *(folder({name: "2"}) for name in ("torch_build", "triton_build", "device_name")),
        *(folder(env={name: "1"}) for name in ("TORCHINDUCTOR_USE_FAST_MATH", "TRITON_INTERPRET", "UNHEARD_OF")),
        folder(config={"triton.persistent_reductions": "false"}),
        folder(capabilities={"eus": "144"}),
    ]
    assert len({folder(), *others}) == 1 + len(others)
    assert folder(env={"MY_KEY": "<secret>"}) is None
