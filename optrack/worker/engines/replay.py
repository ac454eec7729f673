"""Replays the launches that the supervisor sends, one a case."""

from __future__ import annotations

import base64
import importlib
import json
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from .. import private_names
from ..blanking import Blanking
from ..channel import Channel, Message, Refusal
from ..engine import Engine
from ..replay.device import BuildError, Device, DeviceError, Unsupported
from ..replay.made_up import MadeUp
from ..replay.memory import Values
from ..replay.timing import Timer, measure
from ..replay.verdict import Launch, rehearse, replay

#: What the kernel's author chose. Triton's other options follow today's toggles.
_OPTIONS = (
    "num_warps",
    "num_stages",
    "maxnreg",
    "enable_fp_fusion",
    "threads_per_warp",
    "grf_mode",
    "debug",
    "warp_size",
    "generate_native_code",
    "enable_reflect_ftz",
)
#: Intel's Triton asks for this as it makes TTIR, which is left out when it starts from a file.
_ROUNDED_DIVISION = "-cl-fp32-correctly-rounded-divide-sqrt"


def _optimize(path: str, target: Any, options: Message) -> str:
    """Triton compiles a file from the stage after the file's own, and so would leave out the passes that make TTIR.

    Returns the flags that they ask of the vendor's compiler.
    """
    import triton
    from triton.compiler.compiler import IRSource

    backend, stages = triton.compiler.make_backend(target), dict[str, Any]()
    source = IRSource(path, context := triton._C.libtriton.ir.context(), backend)
    source.module.context = context
    backend.add_stages(stages, backend.parse_options(dict(options)), source.language)
    metadata = {"target": target, **options}
    Path(path).write_text(str(stages["ttir"](source.module, metadata)), encoding="utf-8")
    return str(metadata.get("build_flags", ""))


def _backend_with(flags: str, make_backend: Callable[[Any], Any], target: Any) -> Any:
    """Its stages start from these flags, for which Triton has no option."""
    backend = make_backend(target)
    add_stages = backend.add_stages

    def add_with_flags(stages: dict[str, Any], *others: Any) -> None:
        add_stages(stages, *others)
        make_ttgir = stages["ttgir"]

        def stage(module: Any, metadata: Message) -> Any:
            metadata.update({"build_flags": flags} if flags else {})
            return make_ttgir(module, metadata)

        stages["ttgir"] = stage

    backend.add_stages = add_with_flags
    return backend


def _compiled(name: str, ttir: bytes, metadata: Message, unoptimized: bool) -> tuple[bytes, Message]:
    """What Triton would hand to the driver, and its metadata."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import compiler

    options = {key: metadata[key] for key in _OPTIONS if isinstance(metadata.get(key), (int, str))}
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, f"{name[:150]}.ttir")
        with open(path, "wb") as file:
            file.write(ttir)
        try:
            target = GPUTarget(**metadata["target"])
            flags = _ROUNDED_DIVISION * (_ROUNDED_DIVISION in str(metadata.get("build_flags")))
            flags = _optimize(path, target, options) if unoptimized else flags
            with mock.patch.object(compiler, "make_backend", partial(_backend_with, flags, compiler.make_backend)):
                kernel = triton.compile(path, target=target, options=options)
        except Exception as error:
            raise BuildError(f"{type(error).__name__}: {error}") from error
    return kernel.kernel, {**kernel.metadata._asdict(), "target": metadata["target"]}


def buffers_of(launch: Message, side: str) -> list[bytes]:
    return [base64.b64decode(buffer) for buffer in launch[side]]


class ReplayEngine(Engine):
    def __init__(self, channel: Channel, setup: Message) -> None:
        # torch has no say here, even if Triton imports it.
        super().__init__(channel, {**setup, "device": "cpu"})
        kind, self._stage = setup["device"], setup["stage"]
        self._loads_native_code = kind not in ("opencl", "simulated")
        module = importlib.import_module("..sim.device" if kind == "simulated" else f"..replay.{kind}", __package__)
        try:
            self._target: Device = module.DEVICE(*setup["device_index"])
        except (DeviceError, OSError) as error:
            raise Refusal(f"A fresh process cannot use the {kind} device: {error}") from error
        if setup["device_name"] not in (None, self._target.name):
            raise Refusal(f"The device mask led to {self._target.name}, not to {setup['device_name']}.")
        if self._stage == "ttir":
            private_names.check("replay")
        self._last: tuple[Any, Any, Message] = None, None, {}

    def _kernel(self, launch: Message) -> tuple[Any, Message]:
        """With the metadata that it was loaded with."""
        name, code, metadata = key = launch["kernel"], launch["code"], launch["metadata"]
        if self._last[0] != key:
            content, described = base64.b64decode(code), json.loads(base64.b64decode(metadata))
            if self._stage == "ttir":
                described |= {} if self._loads_native_code else {"generate_native_code": False}
                content, described = _compiled(name, content, described, launch.get("unoptimized", False))
            self._last = key, self._target.load(name, content, described), described
        return self._last[1:]

    def _launch(self, launch: Message, grid: Sequence[int] | None = None, before: Sequence[bytes] = ()) -> Launch:
        """Or one like it, with another grid or other memory."""
        kind = MadeUp if launch["made_up"] else Values
        recorded = kind(launch["args"], before or buffers_of(launch, "before"), buffers_of(launch, "after"))
        return Launch(self._target, grid or launch["grid"], launch["args"], recorded)

    def _timer(self, launch: Message) -> Timer:
        return partial(self._launch(launch).time, self._kernel(launch)[0])

    def _witness(self, launch: Message) -> Any:
        if not launch["witness"]:
            return None
        code, metadata = (base64.b64decode(launch["witness"][part]) for part in ("code", "metadata"))
        return self._target.load(launch["kernel"], code, json.loads(metadata))

    def _replay(self, launch: Message) -> Message:
        return replay(self._launch(launch), self._kernel(launch)[0], partial(self._witness, launch))

    def _rehearse(self, launch: Message) -> Message:
        verdict = rehearse(self._launch(launch), self._kernel(launch)[0])
        return {**verdict, "after": [base64.b64encode(each).decode() for each in verdict.get("after", ())]}

    def _left_by(self, launch: Message, grid: Sequence[int], buffers: Sequence[bytes]) -> list[bytes]:
        made = self._launch(launch, grid, buffers)
        return made.recorded.layout.buffers(made.once(self._kernel(launch)[0]))

    def _blank(self, folder: str, launch: Message) -> Message:
        """Writes the memory into the folder: first as far as can be told without the device, which may crash."""
        before, after = buffers_of(launch, "before"), buffers_of(launch, "after")
        blanking = Blanking(before, launch["args"], base64.b64decode(launch["ttir"]).decode(errors="replace"))
        blanking.spare_what_is_blank()

        def write(got: Sequence[bytes] | None) -> None:
            for side, buffers in (("before", blanking.before()), ("after", blanking.after(after, got))):
                for number, buffer in enumerate(buffers):
                    Path(folder, f"{number}.{side}").write_bytes(buffer)

        write(None)
        if blanking.before() != before and launch["code"] and 0 not in launch["grid"]:
            left_by = partial(self._left_by, launch, launch["grid"])
            true_after = left_by(before)
            if not blanking.agrees(true_after, left_by(blanking.before())) and left_by(before) == true_after:
                blanking.spare_what_may_be_read()
            write(left_by(blanking.before()))
        return {"outcome": "pass"}

    def _load(self, launch: Message) -> Message:
        """Comes before `_time`, so that a kernel is not built while the other workers wait for the device."""
        self._kernel(launch)
        return {"outcome": "pass"}

    def _time(self, launch: Message) -> Message:
        verdict = self._replay(launch)
        if verdict["outcome"] != "pass" or 0 in launch["grid"]:
            return verdict
        kernel, metadata = self._kernel(launch)
        built = {"binary": self._target.binary(kernel), "metadata": json.dumps(metadata, default=str).encode()}
        encoded = {key: base64.b64encode(content).decode() for key, content in built.items()}
        return {**verdict, "timing": {"samples": measure([self._timer(launch)]), "built": encoded}}

    def _compare(self, launch: Message) -> Message:
        """Times a kept binary in turns with that of its `rival`, if it has one and this driver loads that."""
        timers = [self._timer(launch)]
        with suppress(BuildError, Unsupported):
            timers += [self._timer(launch["rival"])] if "rival" in launch else []
        return {"outcome": "pass", "timing": {"samples": measure(timers), "built": {}}}

    def run(
        self, case: str, next_case: str | None = None, capture: str | None = None, step: str = "replay", **launch: Any
    ) -> Message:
        if self._stage == "ttir" and step != "time":
            self._last = None, None, {}
            self.begin_case()
        steps = {"replay": self._replay, "load": self._load, "time": self._time, "compare": self._compare}
        steps |= {"rehearse": self._rehearse}
        try:
            return self._blank(str(capture), launch) if step == "blank" else steps[step](launch)
        except Unsupported as error:
            return {"outcome": "skip", "message": f"{self._target.name} lacks a feature that the kernel needs. {error}"}
        except BuildError as error:
            return {"outcome": "fail", "kind": "compile_error", "message": str(error)}
        except DeviceError as error:
            return {"outcome": "fail", "message": str(error), "poisoned": str(error)}


ENGINE = ReplayEngine
