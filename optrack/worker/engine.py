"""What every engine shares: the loop that answers the supervisor, the device check, and a case's recordings."""

from __future__ import annotations

import gc
import sys
from contextlib import suppress
from typing import Any

from . import faults, modules
from .channel import Channel, Message, Refusal
from .kernels import KernelRecorder

_WORST_FIRST = ("crash", "timeout", "fail", "xfail", "xpass", "pass", "skip")
_NOT_COLLECTED = {"outcome": "fail", "message": "This process did not collect the test: its id is not stable."}


def worst(replies: list[Message]) -> Message:
    """One verdict for the tests that share an id."""
    chosen = min(replies, key=lambda reply: _WORST_FIRST.index(reply["outcome"]), default=_NOT_COLLECTED)
    return {**chosen, **{key: True for key in ("flaky", "poisoned") if any(reply.get(key) for reply in replies)}}


def device_fault(device: str) -> str | None:
    """After a lost device or an illegal access, every later test in the process would fail too."""
    torch = sys.modules.get("torch")
    if torch is None or device == "cpu":
        return None
    try:
        total = torch.arange(8, device=device).sum().item()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None if total == 28 else f"it adds 0 to 7 up to {total}"


def synchronize(device: str) -> None:
    """A kernel's fault is reported late; waiting here charges it to the case that launched the kernel."""
    torch = sys.modules.get("torch")
    if torch is not None and device != "cpu" and getattr(torch, device).is_initialized():
        getattr(torch, device).synchronize()


def require_device(setup: Message) -> None:
    device = setup["device"]
    if fault := device_fault(device):
        raise Refusal(f"A fresh process cannot use the {device} device: {fault}")
    if device != "cpu" and "torch" in sys.modules:
        name = getattr(sys.modules["torch"], device).get_device_name(0)
        if name != setup["device_name"]:
            raise Refusal(f"The device mask led to {name}, not to {setup['device_name']}.")


class Engine:
    """Imports no torch itself. A new engine needs only `collect` and `run`."""

    #: The methods that the supervisor may call.
    requests: tuple[str, ...] = ("collect", "warm", "run")

    def __init__(self, channel: Channel, setup: Message) -> None:
        self.channel, self.setup, self.device = channel, setup, setup["device"]
        self.kernels = KernelRecorder(channel, setup.get("record", ""))
        #: None until the code under test has imported torch.
        self.observer: Any = None

    def main(self) -> int | None:
        """Returns the exit status. An engine that lives inside another tool starts that, and serves from there."""
        self.serve()
        return None

    def collect(self) -> Message:
        """The ids of its `cases`, those `excluded` by the suite's own filter, and the globs that are its `scope`."""
        raise NotImplementedError

    def warm(self) -> Message:
        """One-off work before the first case, which no case's clock pays for."""
        self._install_hooks()
        return {}

    def run(self, case: str, next_case: str | None = None, capture: str | None = None) -> Message:
        """The case's `outcome`, with a `message` and a `log` where there is something to say."""
        raise NotImplementedError

    def serve(self) -> None:
        """Answers requests until the supervisor hangs up."""
        require_device(self.setup)
        handlers = {name: getattr(self, name) for name in self.requests}
        gc.freeze()
        gc.enable()
        modules.sweep()
        self.channel.send("reply")
        while (request := self.channel.receive()) is not None:
            try:
                reply = handlers[request.pop("do")](**request)
                # A case may have closed or replaced them.
                for stream in (sys.stdout, sys.stderr):
                    with suppress(Exception):
                        stream.flush()
                modules.sweep()
                self.channel.send("reply", **reply)
            except Exception as error:
                # On a lost device the worker's own code fails too, and that is the case's doing.
                if not faults.is_from_code_under_test(error) and not device_fault(self.device):
                    faults.report(error)
                raise
        self.channel.hung_up = True

    def _install_hooks(self) -> None:
        """A suite may import torch or Triton at any time, so this is done again before each case."""
        self.kernels.install_hooks()
        if self.observer is None and sys.modules.get("torch"):
            from .observer import Observer

            self.observer = Observer()

    def begin_case(self) -> None:
        """Starts to record the kernels and comparisons of a case that runs in this process."""
        self._install_hooks()
        self.kernels.begin()
        if self.observer:
            self.observer.begin()

    def end_case(self, verdict: Message) -> Message:
        """Adds what was observed. `poisoned` says that this process can no longer use its device."""
        self.kernels.end()
        failed = verdict["outcome"] in ("fail", "xfail")
        if failed and (fault := device_fault(self.device)):
            return {**verdict, "poisoned": fault}
        if self.observer is None:
            return verdict
        elements = self.observer.elements(self.exact_output()) if failed else None
        return {**verdict, "elements": elements, "error_ratio": self.observer.error_ratio, "phase": self.observer.phase}

    def exact_output(self) -> Any:
        """The tensor that disagreed, worked out in float64, where the engine can."""
        return None
