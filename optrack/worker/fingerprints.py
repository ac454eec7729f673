"""Hashes and describes the tensors and arguments of a case."""

from __future__ import annotations

import ctypes
import hashlib
import re
from collections.abc import Iterator
from typing import Any

import torch

_DESCRIPTION_LIMIT = 600


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def storage_address(value: Any) -> int | None:
    dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return value.untyped_storage().data_ptr() if dense else None


def storage_bytes(tensor: Any) -> bytes:
    storage = tensor.untyped_storage().cpu()
    return ctypes.string_at(storage.data_ptr(), storage.nbytes()) if storage.nbytes() else b""


def _element_bytes(tensor: Any) -> bytes:
    tensor = tensor.detach()
    if tensor.device.type == "meta":
        return b""
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    dense = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor)
    if dense.dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        # A NaN's sign and payload mean nothing.
        dense.masked_fill_(dense.isnan(), float("nan"))
    return storage_bytes(dense)


def _describe(value: Any, with_layout: bool = True) -> str:
    if isinstance(value, torch.Tensor):
        text = f"{dtype_name(value.dtype)}[{', '.join(map(str, value.shape))}]"
        if value.layout != torch.strided:
            return f"{text} {dtype_name(value.layout)}"
        if with_layout and not value.is_contiguous():
            text += f" strides {tuple(value.stride())}"
        return text + (f" offset {value.storage_offset()}" if with_layout and value.storage_offset() else "")
    if isinstance(value, (list, tuple)):
        items = ", ".join(_describe(item, with_layout) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, dict):
        return ", ".join(f"{name}={_describe(item, with_layout)}" for name, item in value.items())
    # Neither an address nor the device's name belongs to a case.
    return re.sub(r" at 0x[0-9a-f]+|(?<=')(cpu|cuda|xpu)(:\d+)?(?=')", "", repr(value))


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def fingerprint(value: Any, with_layout: bool = False) -> int:
    """48 bits, which SQLite keeps in six bytes."""
    digest = hashlib.blake2b(_describe(value, with_layout).encode(), digest_size=6)
    for tensor in tensors_in(value):
        digest.update(_element_bytes(tensor))
    return int.from_bytes(digest.digest(), "big", signed=True)


def describe_inputs(args: list[Any], kwargs: dict[str, Any]) -> str:
    text = ", ".join([*map(_describe, args), *([_describe(kwargs)] if kwargs else [])])
    return text if len(text) <= _DESCRIPTION_LIMIT else text[: _DESCRIPTION_LIMIT - 1] + "…"
