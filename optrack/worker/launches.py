"""Records each distinct Triton launch of a case: its grid, its arguments, and a recipe or the values for its memory."""

from __future__ import annotations

import base64
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from . import private_names
from .channel import Channel, Message
from .hooks import around
from .launch_call import Call, Kernel, LeftOut, described, memory_of
from .launch_scope import scope
from .unseen import Unseen, gpus_in_use

#: Values are kept up to these sizes, for so many launches that are alike. Past the sizes, a recipe stands in.
MOST_LAUNCH_BYTES, MOST_CASE_BYTES, MOST_ALIKE = 32 << 20, 256 << 20, 4
#: A loop can give a kernel another length or seed at each step.
MOST_PER_KERNEL = 64
#: Triton's launcher takes the grid, the stream, the function, two kinds of metadata and two hooks first.
_LEADING_ARGUMENTS = 9
_RUNTIME = "torch._inductor.runtime"
#: How often a launch is made on copies, to see whether it races. Atomics can keep one order for many launches.
_TRIALS, _TRIALS_WITH_ATOMICS = 3, 16
#: Such a kernel has effects outside its arguments, so it can be neither tried again nor replayed.
_REACHES_FURTHER = re.compile(r"tt\.int_to_ptr|tt\.print|!tt\.ptr<!tt\.ptr")


def _is_autotuning() -> bool:
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name not in private_names.AUTOTUNING.get(frame.f_globals.get("__name__"), ()):
        frame = frame.f_back
    return frame is not None


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


class _Launcher:
    """Stands in for the launcher of one of Triton's kernels."""

    def __init__(self, launcher: Any, kernel: Kernel, recorder: LaunchRecorder) -> None:
        self._launcher, self._kernel, self._recorder = launcher, kernel, recorder

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_launcher"), name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        kernel, values = self._kernel, args[_LEADING_ARGUMENTS:]

        def again(swap: Callable[[Any], Any]) -> None:
            # Without the hooks, by which a profiler or a test counts launches.
            self._launcher(*args[: _LEADING_ARGUMENTS - 2], None, None, *map(swap, values), **kwargs)

        call = partial(Call, kernel, kernel.types, values, again)
        return self._recorder.record(kernel, args[:3], call, lambda: self._launcher(*args, **kwargs))


class LaunchRecorder:
    """All that it has to say goes into `launch` events, so that those of several processes can simply be mixed."""

    def __init__(self, channel: Channel, send_file: Callable[[str], None], keeps_values: bool) -> None:
        self._channel, self._send_file, self._keeps_values = channel, send_file, keeps_values
        #: By the hash of what makes a launch distinct: how often it was recorded.
        self._times: Counter[int] = Counter()
        self._per_kernel: Counter[str] = Counter()
        #: Those that have not been told yet.
        self._left_out: Counter[str] = Counter()
        #: By the address of a storage.
        self._leftovers: dict[int, Any] = {}
        self._bytes = self._largest = 0
        self._active = self._watching_inductor = False
        self.unseen = Unseen()

    def _send(self, **fields: Any) -> None:
        self._channel.send("launch", pid=os.getpid(), **fields)

    def begin(self) -> None:
        for each in (self._times, self._per_kernel, self._left_out, self._leftovers):
            each.clear()
        self._bytes, self._largest, self._active = 0, 0, True
        self.unseen.begin()
        self._send()

    def end(self) -> None:
        """Only a case that gets here says whether there may have been launches that were not seen."""
        self._send(left_out=self._left_out, unseen=self.unseen.suspected, children=sorted(self.unseen.children))
        self._left_out.clear()
        # Another process is about to make the launches again, in the room that this case has had.
        for module in gpus_in_use() if self._largest > MOST_CASE_BYTES else ():
            with suppress(RuntimeError):
                module.empty_cache()

    def record(self, kernel: Kernel, grid: Sequence[int], call: Callable[[], Call], launch: Callable[[], Any]) -> Any:
        """Whatever becomes of the recording, the launch is made, and its result or its error gets through."""
        self.unseen.launched(os.path.basename(kernel.files[0]).rpartition(".")[0])
        memory = None
        try:
            if self._active and scope.recorded and 0 not in grid and self._is_wanted(kernel, grid, made := call()):
                memory = self._begin_memory(kernel, made)
        except Exception as error:
            self._leave_out(error)
        if memory is None:
            return launch()
        try:
            result = launch()
        except Exception:
            self._leave_out(LeftOut("that ended in an error"))
            raise
        try:
            fields = memory()
            for path in kernel.files:
                self._send_file(path)
            source = (kernel.text(".source") or "").replace(os.environ["TORCHINDUCTOR_CACHE_DIR"], "/cache")
            fields |= {"kernel": kernel.name, "folder": os.path.dirname(kernel.files[0])}
            # In a mapping, since the channel shortens a long text.
            self._send(grid=list(map(int, grid)), args=made.args, texts={"source": source} if source else {}, **fields)
        except Exception as error:
            # A kernel's fault comes up again at the program's own next use of the device.
            self._leave_out(error)
        return result

    def _has_room_for(self, call: Call) -> bool:
        return self._keeps_values and call.size <= min(MOST_LAUNCH_BYTES, MOST_CASE_BYTES - self._bytes)

    def _is_wanted(self, kernel: Kernel, grid: Sequence[int], call: Call) -> bool:
        """False if it is no real launch, or there are enough like it. Otherwise it is counted."""
        key = hash((kernel.files[0], *grid, call.likeness))
        if self._times[key] >= (MOST_ALIKE if self._has_room_for(call) else 1) or _is_autotuning():
            return False
        self._per_kernel[kernel.files[0]] += key not in self._times
        self._times[key] += 1
        return True

    def _begin_memory(self, kernel: Kernel, call: Call) -> Callable[[], Message]:
        """Takes what is needed from before the launch. The answer gives all that is saved of its memory."""
        if self._per_kernel[kernel.files[0]] > MOST_PER_KERNEL:
            raise LeftOut(f"after the first {MOST_PER_KERNEL} distinct ones of their kernel in a case")
        if kernel.special:
            raise LeftOut("that need clusters or a cooperative grid")
        if (ttir := kernel.text(".ttir")) is None:
            raise LeftOut("whose kernel has no TTIR")
        if _REACHES_FURTHER.search(ttir):
            raise LeftOut("that print, or take pointers from memory")
        if not call.storages:
            raise LeftOut("with no memory to compare")
        if not self._has_room_for(call):
            self._largest = max(self._largest, call.size)
            return partial(dict, recipes=call.recipes(ttir))
        self._bytes += call.size
        return partial(self._blanked, call, ttir, memory_of(call.storages))

    def _blanked(self, call: Call, ttir: str, true_before: Sequence[bytes]) -> Message:
        """What is saved is a launch on blanked copies, once that has been seen to do as the program's own did."""
        # A program that launches nothing need not have NumPy.
        from .blanking import Blanking

        true_after, addresses = memory_of(call.storages), [storage.data_ptr() for storage in call.storages]
        blanking = Blanking(true_before, call.args, ttir)
        blanking.hide_unread(call.on_copies, true_after, list(map(self._leftovers.get, addresses)))
        after = call.on_copies(before := blanking.before())
        trials = _TRIALS_WITH_ATOMICS if "tt.atomic_" in ttir else _TRIALS
        races = any(call.on_copies(before) != after for _ in range(trials - 1))
        agrees = blanking.agrees(true_after, after)
        if not agrees and blanking.may_be_read and not races:
            raise LeftOut("that read memory outside their tensors")
        self._leftovers.update(zip(addresses, blanking.leftovers(true_after, after)))
        changed = [None if new == old else _encoded(new) for old, new in zip(before, after)]
        return {"before": list(map(_encoded, before)), "after": changed, "races": races or not agrees}

    def _leave_out(self, error: Exception) -> None:
        reason = str(error) if isinstance(error, LeftOut) else "whose memory or code could not be read"
        if reason in self._left_out:
            self._left_out[reason] += 1
        else:
            # Now, in case the process dies.
            self._left_out[reason] = 0
            self._send(left_out={reason: 1})

    def watch_triton(self) -> None:
        def loaded(original: Callable[..., None], kernel: Any) -> None:
            original(kernel)
            # Its name depends on Triton's version.
            for name in vars(kernel).keys() & {"run", "_run"}:
                if not isinstance(launcher := vars(kernel)[name], _Launcher):
                    setattr(kernel, name, _Launcher(launcher, described(kernel), self))

        around("triton.compiler.compiler.CompiledKernel._init_handles", loaded)

    def watch_inductor(self) -> None:
        """Inductor's static launcher goes round Triton's. Call this as a kernel is made, when it has been imported."""
        if self._watching_inductor or f"{_RUNTIME}.triton_heuristics" not in sys.modules:
            return
        self._watching_inductor = True

        def made(original: Callable[..., None], static: Any, kernel: Any) -> None:
            original(static, kernel)
            # A plain tuple, since Inductor may pickle this object for a process that has no optrack.
            static.optrack_kernel = tuple(described(kernel))

        def run(original: Callable[..., Any], static: Any, *args: Any) -> Any:
            kernel = Kernel(*static.optrack_kernel)
            types = [kind for at, kind in enumerate(kernel.types) if at not in static.full_constexprs]

            def again(swap: Callable[[Any], Any]) -> None:
                original(static, *args[:4], *map(swap, args[4:]))

            call = partial(Call, kernel, [kind for kind in types if kind != "constexpr"], args[4:], again)
            return self.record(kernel, args[:3], call, lambda: original(static, *args))

        for owner in private_names.STATIC_LAUNCHERS:
            if private_names.present(f"{owner}.run"):
                around(f"{owner}.__init__", made)
                around(f"{owner}.run", run)
                break
        # From a kernel's second launch on, this would go round the static launcher in turn.
        around(f"{_RUNTIME}.triton_heuristics.CachingAutotuner._build_fast_launcher", lambda *_: None)
