"""Records each Triton launch of a case: its grid, its arguments, and their memory before and after."""

from __future__ import annotations

import base64
import ctypes
import json
import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from . import private_names
from .channel import Channel, Message
from .hooks import around

MOST_LAUNCH_BYTES = 32 << 20
MOST_CASE_BYTES = 256 << 20
MOST_PER_KERNEL = 4
#: Triton's launcher takes the grid, the stream, the function, two kinds of metadata and two hooks first.
_LEADING_ARGUMENTS = 9
_RUNTIME = "torch._inductor.runtime"


class _LeftOut(Exception):
    """Its text says which launches share the reason."""


class _Kernel(NamedTuple):
    name: str
    files: list[str]
    #: Triton's type for each parameter. A tuple has one for each of its members.
    types: list[Any]
    #: It needs more than a plain launch gives.
    special: bool


def _described(kernel: Any) -> _Kernel:
    metadata = kernel.metadata
    needs = ("global_scratch_size", "profile_scratch_size", "launch_cooperative_grid")
    special = getattr(metadata, "num_ctas", 1) != 1 or any(getattr(metadata, need, 0) for need in needs)
    return _Kernel(kernel.name, kernel.optrack_files, list(kernel.src.signature.values()), special)


def _passed(types: Sequence[Any], values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """The arguments that reach the device."""
    if len(types) != len(values):
        raise _LeftOut("with arguments of a kind that cannot be saved")
    for kind, value in zip(types, values):
        if isinstance(kind, tuple):
            yield from _passed(kind, value)
        elif kind != "constexpr":
            yield kind, value


def _argument(kind: str, value: Any, storages: dict[int, Any]) -> Message:
    """Adds a pointer's storage, so that arguments which alias each other share a buffer."""
    if kind[0] in "iu":
        return {"value": int(value), "type": kind}
    if kind[0] in "fb":
        return {"value": float(value) if math.isfinite(value) else json.dumps(float(value)), "type": kind}
    # What `triton.reinterpret` returns holds its tensor there.
    tensor = getattr(value, "base", value)
    if kind[0] != "*" or not hasattr(tensor, "untyped_storage"):
        raise _LeftOut("with arguments of a kind that cannot be saved")
    storage = tensor.untyped_storage()
    storages.setdefault(storage.data_ptr(), storage)
    return {
        "buffer": list(storages).index(storage.data_ptr()),
        "offset": tensor.data_ptr() - storage.data_ptr() if tensor.numel() else 0,
        "dtype": str(tensor.dtype).rpartition(".")[2],
        "shape": list(tensor.shape),
        "strides": list(tensor.stride()),
    }


def _memory(storages: Sequence[Any]) -> list[str]:
    torch = sys.modules["torch"]
    for device in {storage.device for storage in storages if storage.device.type != "cpu"}:
        module = getattr(torch, device.type)
        if getattr(module, "is_current_stream_capturing", bool)():
            raise _LeftOut("made while a graph was being captured")
        module.synchronize(device)
    # The test may be counting the ops that it dispatches.
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        copies = [storage.cpu() for storage in storages]
    return [base64.b64encode(ctypes.string_at(copy.data_ptr(), copy.nbytes())).decode() for copy in copies]


class _Launcher:
    """Stands in for the launcher of one of Triton's kernels."""

    def __init__(self, launcher: Any, kernel: _Kernel, recorder: LaunchRecorder) -> None:
        self._launcher, self._kernel, self._recorder = launcher, kernel, recorder

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_launcher"), name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arguments = _passed(self._kernel.types, args[_LEADING_ARGUMENTS:])
        return self._recorder.record(self._kernel, args[:3], arguments, lambda: self._launcher(*args, **kwargs))


class LaunchRecorder:
    def __init__(self, channel: Channel, send_file: Callable[[str], None]) -> None:
        self._channel, self._send_file = channel, send_file
        self._counts: Counter[str] = Counter()
        self._left_out: Counter[str] = Counter()
        self._bytes, self._active, self._watching_inductor = 0, False, False

    def begin(self) -> None:
        self._counts.clear()
        self._left_out.clear()
        self._bytes, self._active = 0, True
        self._channel.note(left_out={})

    def end(self) -> None:
        self._channel.note(left_out=self._left_out)

    def record(
        self, kernel: _Kernel, grid: Sequence[int], arguments: Iterator[tuple[str, Any]], launch: Callable[[], Any]
    ) -> Any:
        """Whatever becomes of the recording, the launch is made once, and its result or its error gets through."""
        if not self._active or 0 in grid:
            return launch()
        storages: dict[int, Any] = {}
        try:
            args, before = self._before(kernel, arguments, storages)
        except Exception as error:
            self._leave_out(error)
            return launch()
        result = launch()
        try:
            after = [None if new == old else new for old, new in zip(before, _memory(list(storages.values())))]
            for path in kernel.files:
                self._send_file(path)
            place = {"kernel": kernel.name, "folder": os.path.dirname(kernel.files[0])}
            self._channel.send("launch", **place, grid=list(map(int, grid)), args=args, before=before, after=after)
        except Exception as error:
            # A kernel's fault comes up again at the program's own next use of the device.
            self._leave_out(error)
        return result

    def _before(
        self, kernel: _Kernel, arguments: Iterator[tuple[str, Any]], storages: dict[int, Any]
    ) -> tuple[list[Message], list[str]]:
        if self._counts[kernel.files[0]] >= MOST_PER_KERNEL:
            raise _LeftOut(f"after the first {MOST_PER_KERNEL} of their kernel in a case")
        if kernel.special:
            raise _LeftOut("that need clusters, scratch memory or a cooperative grid")
        args = [_argument(kind, value, storages) for kind, value in arguments]
        size = sum(storage.nbytes() for storage in storages.values())
        if size > MOST_LAUNCH_BYTES:
            raise _LeftOut(f"with over {MOST_LAUNCH_BYTES >> 20} MiB of memory")
        if self._bytes + size > MOST_CASE_BYTES:
            raise _LeftOut(f"after the first {MOST_CASE_BYTES >> 20} MiB of a case")
        if not storages:
            raise _LeftOut("with no memory to compare")
        before = _memory(list(storages.values()))
        self._counts[kernel.files[0]] += 1
        self._bytes += size
        return args, before

    def _leave_out(self, error: Exception) -> None:
        reason = str(error) if isinstance(error, _LeftOut) else "whose memory or code could not be read"
        self._left_out[reason] += 1
        if self._left_out[reason] == 1:
            # Now too, in case the process dies.
            self.end()

    def watch_triton(self) -> None:
        def loaded(original: Callable[..., None], kernel: Any) -> None:
            original(kernel)
            # Its name depends on Triton's version.
            for name in vars(kernel).keys() & {"run", "_run"}:
                if not isinstance(launcher := vars(kernel)[name], _Launcher):
                    setattr(kernel, name, _Launcher(launcher, _described(kernel), self))

        around("triton.compiler.compiler.CompiledKernel._init_handles", loaded)

    def watch_inductor(self) -> None:
        """Inductor's static launcher goes round Triton's. Call this as a kernel is made, when it has been imported."""
        if self._watching_inductor or f"{_RUNTIME}.triton_heuristics" not in sys.modules:
            return
        self._watching_inductor = True

        def made(original: Callable[..., None], static: Any, kernel: Any) -> None:
            original(static, kernel)
            # A plain tuple, since Inductor may pickle this object for a process that has no optrack.
            static.optrack_kernel = tuple(_described(kernel))

        def run(original: Callable[..., Any], static: Any, *args: Any) -> Any:
            kernel = _Kernel(*static.optrack_kernel)
            types = [kind for at, kind in enumerate(kernel.types) if at not in static.full_constexprs]
            arguments = _passed([kind for kind in types if kind != "constexpr"], args[4:])
            return self.record(kernel, args[:3], arguments, lambda: original(static, *args))

        for owner in private_names.STATIC_LAUNCHERS:
            if private_names.present(f"{owner}.run"):
                around(f"{owner}.__init__", made)
                around(f"{owner}.run", run)
                break
        # From a kernel's second launch on, this would go round the static launcher in turn.
        around(f"{_RUNTIME}.triton_heuristics.CachingAutotuner._build_fast_launcher", lambda *_: None)
