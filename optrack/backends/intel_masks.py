"""Leaves a worker one of the Intel GPUs that the user's own variables leave visible.

The driver applies ZE_AFFINITY_MASK first, and SYCL's ONEAPI_DEVICE_SELECTOR then counts within what is left. Both keep
the GPUs in the driver's order, in whatever order they are listed.
"""

import re
from collections.abc import Mapping

MASK, SELECTOR = "ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"
_NUMBERED = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9})*")
#: torch counts its devices in a signed byte.
_MOST_GPUS = 128


def _numbers(entry: str) -> list[int]:
    return [int(number) for number in entry.split(".")]


def _entries(text: str) -> list[str]:
    return [entry.strip().lower() for entry in text.split(",")]


def _narrow_mask(mask: str, index: int) -> str | None:
    if mask in ("", "default"):
        return str(index)
    # Tiles of one card, such as 0.0 and 0.1, make one device.
    cards: dict[int, list[str]] = {}
    for entry in sorted(set(filter(_NUMBERED.fullmatch, _entries(mask))), key=_numbers):
        cards.setdefault(_numbers(entry)[0], []).append(entry)
    return next((",".join(entries) for entries in list(cards.values())[index:]), None)


def _selected(accepted: list[str], discarded: list[str]) -> list[str] | None:
    """None where that depends on how many tiles each card has."""
    if len(accepted) == 1 and re.fullmatch(r"[0-9]{1,9}\.\*", accepted[0]):
        accepted = [accepted[0].replace("*", str(tile)) for tile in range(_MOST_GPUS)]
    if any("." in entry and "*" in entry for entry in (*accepted, *discarded)):
        return None
    devices = set(filter(_NUMBERED.fullmatch, accepted))
    if not accepted or {"*", "gpu"} & set(accepted):
        devices |= set(map(str, range(_MOST_GPUS)))
    return sorted(devices - set(discarded), key=_numbers)


def one_gpu(env: Mapping[str, str], index: int) -> dict[str, str] | None:
    """The variables that leave only torch's GPU of that index. None if they cannot be worked out."""
    terms = [
        (backend.strip(), devices)
        for backend, _, devices in (t.partition(":") for t in env.get(SELECTOR, "").split(";"))
    ]
    # torch uses only Level Zero's devices.
    accepting = [term for term in terms if term[0].lower() in ("level_zero", "*")]
    accepted = [entry for _, devices in accepting for entry in _entries(devices)]
    discarded = [e for backend, devices in terms if backend.lower() in ("!level_zero", "!*") for e in _entries(devices)]
    if not re.search(r"[0-9.]", "".join([*accepted, *discarded])):
        mask = _narrow_mask(env.get(MASK, ""), index)
        return None if mask is None else {MASK: mask}
    # A narrower mask would renumber the GPUs under the selector, so it is the selector that is narrowed.
    selected = _selected(accepted, discarded)
    if selected is None or index >= len(selected):
        return None
    backend = "level_zero" if accepting and all(name != "*" for name, _ in accepting) else "*"
    others = [":".join(term) for term in terms if term[0] and term not in accepting]
    return {SELECTOR: ";".join([f"{backend}:{selected[index]}", *others])}
