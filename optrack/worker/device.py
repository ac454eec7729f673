"""Whether this process can still use its device."""

from __future__ import annotations

import sys

from .channel import Message, Refusal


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
