"""Records each Triton launch of a case: its grid, its arguments, and their memory before and after."""

from __future__ import annotations

import base64
import ctypes
import json
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from . import private_names
from .channel import Channel, Message
from .hooks import around
from .unseen import Unseen

MOST_LAUNCH_BYTES = 32 << 20
MOST_CASE_BYTES = 256 << 20
MOST_PER_KERNEL = 4
#: Triton's launcher takes the grid, the stream, the function, two kinds of metadata and two hooks first.
_LEADING_ARGUMENTS = 9
_RUNTIME = "torch._inductor.runtime"
#: How often a launch is made on copies, to see whether it races. Atomics can keep one order for many launches.
_TRIALS, _TRIALS_WITH_ATOMICS = 3, 16
#: Such a kernel has effects outside its arguments, so it can be neither tried again nor replayed.
_REACHES_FURTHER = re.compile(r"tt\.int_to_ptr|tt\.print|!tt\.ptr<!tt\.ptr")
#: Makes the launch again, with each argument put through the given function.
_Again = Callable[[Callable[[Any], Any]], Any]


class _LeftOut(Exception):
    """Its text says which launches share the reason."""


class _Kernel(NamedTuple):
    name: str
    files: list[str]
    #: Triton's type for each parameter. A tuple has one for each of its members.
    types: list[Any]
    #: It needs more than a plain launch gives.
    special: bool

    def text(self, suffix: str) -> str | None:
        for path in self.files:
            if path.endswith(suffix):
                with open(path, encoding="utf-8") as file:
                    return file.read()
        return None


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


@contextmanager
def _unobserved() -> Iterator[Any]:
    """The test may be counting the ops that it dispatches."""
    torch = sys.modules["torch"]
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        yield torch


def _memory(storages: Sequence[Any]) -> list[bytes]:
    with _unobserved() as torch:
        for device in {storage.device for storage in storages if storage.device.type != "cpu"}:
            module = getattr(torch, device.type)
            if getattr(module, "is_current_stream_capturing", bool)():
                raise _LeftOut("made while a graph was being captured")
            module.synchronize(device)
        copies = [storage.cpu() for storage in storages]
    return [ctypes.string_at(copy.data_ptr(), copy.nbytes()) for copy in copies]


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _swapped(by_id: dict[int, Any], value: Any) -> Any:
    return tuple(_swapped(by_id, each) for each in value) if isinstance(value, tuple) else by_id.get(id(value), value)


class _Call:
    """One launch's arguments and their memory."""

    def __init__(self, arguments: Iterator[tuple[str, Any]], again: _Again) -> None:
        passed, storages = list(arguments), dict[int, Any]()
        self.args = [_argument(kind, value, storages) for kind, value in passed]
        self.storages, self._again = list(storages.values()), again
        self._pointers = {id(value): each for (_, value), each in zip(passed, self.args) if "buffer" in each}

    def on_copies(self, buffers: Sequence[bytes]) -> list[bytes]:
        """The program's own memory is never touched."""
        with _unobserved() as torch:
            copies = []
            for storage, buffer in zip(self.storages, buffers):
                copy = torch.empty(len(buffer), dtype=torch.uint8, device="cpu")
                ctypes.memmove(copy.data_ptr(), buffer, len(buffer))
                # A GPU can reach the host's memory only where that is pinned.
                pinned = storage.device.type == "cpu" and copy.new_empty(0).set_(storage).is_pinned()
                copies.append(copy.pin_memory() if pinned else copy.to(storage.device))
            moved = {key: copies[each["buffer"]][each["offset"] :] for key, each in self._pointers.items()}
        self._again(partial(_swapped, moved))
        return _memory([copy.untyped_storage() for copy in copies])


class _Launcher:
    """Stands in for the launcher of one of Triton's kernels."""

    def __init__(self, launcher: Any, kernel: _Kernel, recorder: LaunchRecorder) -> None:
        self._launcher, self._kernel, self._recorder = launcher, kernel, recorder

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_launcher"), name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        values = args[_LEADING_ARGUMENTS:]

        def again(swap: Callable[[Any], Any]) -> None:
            # Without the hooks, by which a profiler or a test counts launches.
            self._launcher(*args[: _LEADING_ARGUMENTS - 2], None, None, *map(swap, values), **kwargs)

        arguments = _passed(self._kernel.types, values)
        return self._recorder.record(self._kernel, args[:3], arguments, lambda: self._launcher(*args, **kwargs), again)


class LaunchRecorder:
    def __init__(self, channel: Channel, send_file: Callable[[str], None]) -> None:
        self._channel, self._send_file = channel, send_file
        self._counts: Counter[str] = Counter()
        self._left_out: Counter[str] = Counter()
        #: By the address of a storage.
        self._leftovers: dict[int, Any] = {}
        self._bytes, self._active, self._watching_inductor = 0, False, False
        self.unseen = Unseen()

    def begin(self) -> None:
        self._counts.clear()
        self._left_out.clear()
        self._leftovers.clear()
        self._bytes, self._active = 0, True
        self.unseen.begin()
        self._channel.note(left_out={})

    def end(self) -> None:
        """Only a case that gets here says whether there may have been launches that were not seen."""
        self._channel.note(left_out={**self._left_out, "unseen": int(self.unseen.suspected)})

    def record(
        self,
        kernel: _Kernel,
        grid: Sequence[int],
        arguments: Iterator[tuple[str, Any]],
        launch: Callable[[], Any],
        again: _Again,
    ) -> Any:
        """Whatever becomes of the recording, the launch is made, and its result or its error gets through."""
        self.unseen.launched(os.path.basename(kernel.files[0]).rpartition(".")[0])
        if not self._active or 0 in grid:
            return launch()
        try:
            ttir = self._admitted(kernel)
            before = self._before(kernel, call := _Call(arguments, again))
        except Exception as error:
            self._leave_out(error)
            return launch()
        try:
            result = launch()
        except Exception:
            self._leave_out(_LeftOut("that ended in an error"))
            raise
        try:
            memory = self._blanked(call, ttir, before)
            for path in kernel.files:
                self._send_file(path)
            source = (kernel.text(".source") or "").replace(os.environ["TORCHINDUCTOR_CACHE_DIR"], "/cache")
            place = {"kernel": kernel.name, "folder": os.path.dirname(kernel.files[0])}
            # In a mapping, since the channel shortens a long text.
            texts = {"source": source} if source else {}
            self._channel.send("launch", **place, grid=list(map(int, grid)), args=call.args, texts=texts, **memory)
        except Exception as error:
            # A kernel's fault comes up again at the program's own next use of the device.
            self._leave_out(error)
        return result

    def _admitted(self, kernel: _Kernel) -> str:
        """Its TTIR, unless the launch is to be left out whatever its arguments are."""
        if self._counts[kernel.files[0]] >= MOST_PER_KERNEL:
            raise _LeftOut(f"after the first {MOST_PER_KERNEL} of their kernel in a case")
        if kernel.special:
            raise _LeftOut("that need clusters, scratch memory or a cooperative grid")
        if (ttir := kernel.text(".ttir")) is None:
            raise _LeftOut("whose kernel has no TTIR")
        if _REACHES_FURTHER.search(ttir):
            raise _LeftOut("that print, or take pointers from memory")
        return ttir

    def _before(self, kernel: _Kernel, call: _Call) -> list[bytes]:
        size = sum(storage.nbytes() for storage in call.storages)
        if size > MOST_LAUNCH_BYTES:
            raise _LeftOut(f"with over {MOST_LAUNCH_BYTES >> 20} MiB of memory")
        if self._bytes + size > MOST_CASE_BYTES:
            raise _LeftOut(f"after the first {MOST_CASE_BYTES >> 20} MiB of a case")
        if not call.storages:
            raise _LeftOut("with no memory to compare")
        before = _memory(call.storages)
        self._counts[kernel.files[0]] += 1
        self._bytes += size
        return before

    def _blanked(self, call: _Call, ttir: str, true_before: Sequence[bytes]) -> Message:
        """What is saved is a launch on blanked copies, once that has been seen to do as the program's own did."""
        # A program that launches nothing need not have NumPy.
        from .blanking import Blanking

        true_after, addresses = _memory(call.storages), [storage.data_ptr() for storage in call.storages]
        blanking = Blanking(true_before, call.args, ttir)
        blanking.hide_unread(call.on_copies, true_after, list(map(self._leftovers.get, addresses)))
        after = call.on_copies(before := blanking.before())
        trials = _TRIALS_WITH_ATOMICS if "tt.atomic_" in ttir else _TRIALS
        races = any(call.on_copies(before) != after for _ in range(trials - 1))
        agrees = blanking.agrees(true_after, after)
        if not agrees and blanking.may_be_read and not races:
            raise _LeftOut("that read memory outside their tensors")
        self._leftovers.update(zip(addresses, blanking.leftovers(true_after, after)))
        changed = [None if new == old else _encoded(new) for old, new in zip(before, after)]
        return {"before": list(map(_encoded, before)), "after": changed, "races": races or not agrees}

    def _leave_out(self, error: Exception) -> None:
        reason = str(error) if isinstance(error, _LeftOut) else "whose memory or code could not be read"
        self._left_out[reason] += 1
        if self._left_out[reason] == 1:
            # Now too, in case the process dies.
            self._channel.note(left_out=self._left_out)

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

            def again(swap: Callable[[Any], Any]) -> None:
                original(static, *args[:4], *map(swap, args[4:]))

            return self.record(kernel, args[:3], arguments, lambda: original(static, *args), again)

        for owner in private_names.STATIC_LAUNCHERS:
            if private_names.present(f"{owner}.run"):
                around(f"{owner}.__init__", made)
                around(f"{owner}.run", run)
                break
        # From a kernel's second launch on, this would go round the static launcher in turn.
        around(f"{_RUNTIME}.triton_heuristics.CachingAutotuner._build_fast_launcher", lambda *_: None)
