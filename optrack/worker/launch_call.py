"""One call of a Triton kernel, in the process under test: the kernel, its arguments, and their memory."""

from __future__ import annotations

import copy
import ctypes
import json
import math
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from .channel import Message

#: Makes the launch again, with each argument put through the given function.
Again = Callable[[Callable[[Any], Any]], Any]
_UNSAVED = "with arguments of a kind that cannot be saved"
#: In place of Triton's type, for a tensor descriptor that the driver encodes.
_ENCODED = "*descriptor"


class LeftOut(Exception):
    """Its text says which launches share the reason."""


class Kernel(NamedTuple):
    name: str
    files: list[str]
    #: Triton's type for each parameter. A tuple has one for each of its members.
    types: list[Any]
    #: It needs more than a plain launch gives.
    special: bool
    #: Its tensor descriptors are encoded by the driver. Otherwise Triton takes them apart.
    encodes: bool

    def text(self, suffix: str) -> str | None:
        for path in self.files:
            if path.endswith(suffix):
                with open(path, encoding="utf-8") as file:
                    return file.read()
        return None


def described(kernel: Any) -> Kernel:
    metadata, types = kernel.metadata, list(kernel.src.signature.values())
    special = getattr(metadata, "num_ctas", 1) != 1 or getattr(metadata, "launch_cooperative_grid", False)
    return Kernel(kernel.name, kernel.optrack_files, types, special, bool(getattr(metadata, "tensordesc_meta", None)))


def _descriptor_parts(descriptor: Any, encoded: bool) -> Iterator[tuple[str, Any]]:
    """As Triton's launcher passes them. Each of the flags came with a later version."""
    rounds = getattr(descriptor, "round_f32_to_tf32", None)
    if encoded and (rounds or hasattr(descriptor, "pixel_box_lower_corner")):
        raise LeftOut(_UNSAVED)
    if encoded:
        yield _ENCODED, descriptor
    else:
        yield "*", descriptor.base
        yield from (("i64", each) for each in (*descriptor.shape, *descriptor.strides))
        yield from [("i1", descriptor.padding == "nan")] if hasattr(descriptor, "padding") else []
        yield from [] if rounds is None else [("i1", rounds)]
    yield from (("i32", each) for each in descriptor.shape)
    yield from (("i64", each) for each in descriptor.strides)


def _passed(kernel: Kernel, types: Sequence[Any], values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """The arguments that reach the device."""
    if len(types) != len(values):
        raise LeftOut(_UNSAVED)
    for kind, value in zip(types, values):
        if isinstance(kind, tuple):
            yield from _passed(kernel, kind, value)
        elif kind.startswith("tensordesc"):
            yield from _descriptor_parts(value, kernel.encodes)
        elif kind != "constexpr":
            yield kind, value


@contextmanager
def unobserved() -> Iterator[Any]:
    """The test may be counting the ops that it dispatches."""
    torch = sys.modules["torch"]
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        yield torch


def _settle(storages: Sequence[Any]) -> None:
    for device in {storage.device for storage in storages if storage.device.type != "cpu"}:
        module = getattr(sys.modules["torch"], device.type)
        if getattr(module, "is_current_stream_capturing", bool)():
            raise LeftOut("made while a graph was being captured")
        module.synchronize(device)


def memory_of(storages: Sequence[Any]) -> list[bytes]:
    with unobserved():
        _settle(storages)
        copies = [storage.cpu() for storage in storages]
    return [ctypes.string_at(each.data_ptr(), each.nbytes()) for each in copies]


def _swapped(by_id: dict[int, Any], value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_swapped(by_id, each) for each in value)
    if hasattr(value, "block_shape"):
        descriptor = copy.copy(value)
        descriptor.base = _swapped(by_id, value.base)
        return descriptor
    return by_id.get(id(getattr(value, "base", value)), value)


class Call:
    def __init__(self, kernel: Kernel, types: Sequence[Any], values: Sequence[Any], again: Again) -> None:
        self._again, self._storages = again, dict[int, Any]()
        #: Each pointer's tensor, with its argument.
        self._pointers: list[tuple[Any, Message]] = []
        with unobserved():
            self.args = [self._argument(kind, value) for kind, value in _passed(kernel, types, values)]
        self.storages = list(self._storages.values())
        self.size = sum(storage.nbytes() for storage in self.storages)

    def _argument(self, kind: str, value: Any) -> Message:
        """Arguments that alias each other share a buffer."""
        if kind[0] in "iu":
            return {"value": int(value), "type": kind}
        if kind[0] in "fb":
            return {"value": float(value) if math.isfinite(value) else json.dumps(float(value)), "type": kind}
        # A descriptor holds its tensor there, and so does what `triton.reinterpret` returns.
        tensor = getattr(value, "base", value)
        if kind[0] != "*" or not hasattr(tensor, "untyped_storage"):
            raise LeftOut(_UNSAVED)
        storage = tensor.untyped_storage()
        self._storages.setdefault(start := storage.data_ptr(), storage)
        pointer = {
            "buffer": list(self._storages).index(start),
            "offset": tensor.data_ptr() - start if tensor.numel() else 0,
            "dtype": str(tensor.dtype).rpartition(".")[2],
            "shape": tuple(tensor.shape),
            "strides": tensor.stride(),
        }
        if kind == _ENCODED:
            layout = {"shape": list(value.shape), "strides": list(value.strides)}
            pointer["descriptor"] = {**layout, "padding": getattr(value, "padding", "zero")}
        self._pointers.append((tensor, pointer))
        return pointer

    @property
    def likeness(self) -> Hashable:
        """Calls that share this differ only in their data, float scalars included, and in where that lies."""
        return tuple(
            (each["buffer"], each["shape"], each["strides"]) if "buffer" in each else each["value"]
            for each in self.args
            if each.get("type", "i")[0] in "iu"
        )

    def recipes(self, ttir: str) -> list[Message]:
        # A program that launches nothing need not have NumPy.
        from .blanking import pointers_read
        from .sampling import recipe_of

        read = [self._pointers[number] for number in sorted(pointers_read(ttir, len(self._pointers)))]
        with unobserved():
            _settle(self.storages)
            return [
                recipe_of(storage.nbytes(), [tensor for tensor, pointer in read if pointer["buffer"] == number])
                for number, storage in enumerate(self.storages)
            ]

    def on_copies(self, buffers: Sequence[bytes]) -> list[bytes]:
        """The program's own memory is never touched."""
        with unobserved() as torch:
            copies = []
            for storage, buffer in zip(self.storages, buffers):
                held = torch.empty(len(buffer), dtype=torch.uint8, device="cpu")
                ctypes.memmove(held.data_ptr(), buffer, len(buffer))
                # A GPU can reach the host's memory only where that is pinned.
                pinned = storage.device.type == "cpu" and held.new_empty(0).set_(storage).is_pinned()
                copies.append(held.pin_memory() if pinned else held.to(storage.device))
            moved = {id(tensor): copies[each["buffer"]][each["offset"] :] for tensor, each in self._pointers}
        self._again(partial(_swapped, moved))
        return memory_of([each.untyped_storage() for each in copies])
