"""Replays the launches that the supervisor sends, one a case."""

from __future__ import annotations

import base64
import importlib
import json
import os
import tempfile
from typing import Any

from .. import private_names
from ..channel import Channel, Message, Refusal
from ..engine import Engine
from ..replay.device import BuildError, Device, DeviceError, Unsupported
from ..replay.verdict import replay

#: What the kernel's author chose. Triton's other options follow today's toggles.
_OPTIONS = ("num_warps", "num_stages", "maxnreg", "enable_fp_fusion", "threads_per_warp", "grf_mode", "debug")


def _compiled(name: str, ttir: bytes, metadata: Message) -> tuple[bytes, Message]:
    """What Triton would hand to the driver, and its metadata."""
    import triton
    from triton.backends.compiler import GPUTarget

    options = {key: metadata[key] for key in _OPTIONS if isinstance(metadata.get(key), (int, str))}
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, f"{name}.ttir")
        with open(path, "wb") as file:
            file.write(ttir)
        try:
            kernel = triton.compile(path, target=GPUTarget(**metadata["target"]), options=options)
        except Exception as error:
            raise BuildError(f"{type(error).__name__}: {error}") from error
    return kernel.kernel, {**kernel.metadata._asdict(), "target": metadata["target"]}


class ReplayEngine(Engine):
    def __init__(self, channel: Channel, setup: Message) -> None:
        # torch has no say here, even if Triton imports it.
        super().__init__(channel, {**setup, "device": "cpu"})
        kind, self._stage = setup["device"], setup["stage"]
        module = importlib.import_module(f"..replay.{kind}", __package__)
        try:
            self._target: Device = module.DEVICE(*setup["device_index"])
        except (DeviceError, OSError) as error:
            raise Refusal(f"A fresh process cannot use the {kind} device: {error}") from error
        if self._target.name != setup["device_name"]:
            raise Refusal(f"The device mask led to {self._target.name}, not to {setup['device_name']}.")
        if self._stage == "ttir":
            private_names.check("replay")
        self._last: tuple[Any, Any] = None, None

    def _kernel(self, name: str, code: str, metadata: str) -> Any:
        if self._last[0] != (name, code, metadata):
            content, described = base64.b64decode(code), json.loads(base64.b64decode(metadata))
            if self._stage == "ttir":
                content, described = _compiled(name, content, described)
            self._last = (name, code, metadata), self._target.load(name, content, described)
        return self._last[1]

    def run(self, case: str, next_case: str | None = None, capture: str | None = None, **launch: Any) -> Message:
        if self._stage == "ttir":
            self._last = None, None
            self.begin_case()
        before, after = ([base64.b64decode(buffer) for buffer in launch[side]] for side in ("before", "after"))
        try:
            kernel = self._kernel(launch["kernel"], launch["code"], launch["metadata"])
            return replay(self._target, kernel, launch["grid"], launch["args"], before, after)
        except Unsupported as error:
            return {"outcome": "skip", "message": f"{self._target.name} lacks a feature that the kernel needs. {error}"}
        except BuildError as error:
            return {"outcome": "fail", "kind": "compile_error", "message": str(error)}
        except DeviceError as error:
            return {"outcome": "fail", "message": str(error), "poisoned": str(error)}


ENGINE = ReplayEngine
