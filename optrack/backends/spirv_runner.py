"""Rewrites a folder for Intel's SPIRVRunner as the files of a launch folder, with no torch."""

import io
import json
import math
import pickle
import pickletools
import zipfile
from collections.abc import Callable
from typing import Any, NamedTuple

from optrack.backends import spirv
from optrack.backends.intel_reports import RUNNER_FILE, runner_metadata

#: What the last tensor should hold afterwards. Nothing is known of the others.
EXPECTED = "expected_output.pt"
_MOST_PICKLE_BYTES = 1 << 16
_STORAGES = {
    **{"Bool": ("bool", 1), "Byte": ("uint8", 1), "Char": ("int8", 1), "Short": ("int16", 2), "Int": ("int32", 4)},
    **{"Long": ("int64", 8), "BFloat16": ("bfloat16", 2), "Half": ("float16", 2), "Float": ("float32", 4)},
    **{"Double": ("float64", 8), "ComplexFloat": ("complex64", 8), "ComplexDouble": ("complex128", 16)},
}


class _Tensor(NamedTuple):
    memory: bytes
    dtype: str
    item_bytes: int
    offset: int
    shape: list[int]
    strides: list[int]

    @property
    def span(self) -> slice:
        """Its bytes within its memory."""
        dense = [math.prod(self.shape[dim + 1 :]) for dim in range(len(self.shape))]
        if any(
            size > 1 and stride != usual for size, stride, usual in zip(self.shape, self.strides, dense, strict=True)
        ):
            raise ValueError("the output is not contiguous")
        return slice(self.offset, self.offset + math.prod(self.shape) * self.item_bytes)


class _Unpickler(pickle.Unpickler):
    """It imports nothing: the few names in a saved tensor stand for plain data."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *arguments: arguments[:4]
        if (module, name) == ("collections", "OrderedDict"):
            return lambda: None
        if module == "torch" and name.removesuffix("Storage") in _STORAGES:
            return _STORAGES[name.removesuffix("Storage")]
        raise ValueError(f"it names {module}.{name}")

    def persistent_load(self, storage: Any) -> Any:
        return storage[1:3]


def _tensor(name: str, content: bytes, most_bytes: int) -> _Tensor:
    def member(path: str, most: int) -> bytes:
        if (found := members[path]).file_size > most:
            raise ValueError(f"its {path} has more than {most:,} bytes")
        return archive.read(found)

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = {each.filename.partition("/")[2]: each for each in archive.infolist()}
            pickled = member("data.pkl", _MOST_PICKLE_BYTES)
            # The unpickler sets memory aside for any number that this opcode states.
            if any(opcode.name == "LONG_BINPUT" for opcode, _, _ in pickletools.genops(pickled)):
                raise ValueError("it holds too many objects")
            ((dtype, item), key), offset, shape, strides = _Unpickler(io.BytesIO(pickled)).load()
            sizes = [*map(int, shape)], [*map(int, strides)]
            return _Tensor(member(f"data/{key}", most_bytes), dtype, int(item), int(offset) * int(item), *sizes)
    except Exception as error:
        # Damaged archives and pickles raise errors of many kinds.
        raise ValueError(f"{name} is not one tensor as torch.save writes it ({error})") from error


def launch_files(read: Callable[[str], bytes], most_bytes: int) -> dict[str, Any]:
    """By name: bytes, or what to write as JSON. Raises ValueError. What they say is still to be checked."""
    try:
        described = json.loads(read(RUNNER_FILE))
        name, module = described["kernel_name"], read(described["spv_name"])
        listed = [(each["type"] == "tensor", each) for each in described["argument_list"]]
        names = [f"{each['name']}.pt" for is_tensor, each in listed if is_tensor]
        output_name = names[-1]
    except (json.JSONDecodeError, RecursionError, LookupError, TypeError) as error:
        raise ValueError(f"{RUNNER_FILE} does not describe a launch with a tensor ({error!r})") from error
    tensors: list[_Tensor] = []
    for file in names:
        tensors.append(_tensor(file, read(file), most_bytes - sum(len(each.memory) for each in tensors)))
    output, expected = tensors[-1], _tensor(EXPECTED, read(EXPECTED), most_bytes)
    if (output.dtype, output.shape) != (expected.dtype, expected.shape):
        raise ValueError(f"{EXPECTED} has another dtype or shape than the last tensor, {output_name}")
    after = bytearray(output.memory)
    after[output.span] = expected.memory[expected.span]
    files: dict[str, Any] = {}
    pointers = []
    for number, tensor in enumerate(tensors):
        files |= {
            f"{number}.before": tensor.memory,
            f"{number}.after": bytes(after) if tensor is output else tensor.memory,
        }
        layout = {key: getattr(tensor, key) for key in ("offset", "dtype", "shape", "strides")}
        pointers.append({"buffer": number, **layout, "compared": tensor is output})
    args = [
        pointers.pop(0) if is_tensor else {"value": each.get("value"), "type": each.get("ctype")}
        for is_tensor, each in listed
    ]
    metadata = runner_metadata(described)
    # The folder does not name its Triton. One that adds two scratch pointers is known by this field.
    if not spirv.flaw(module) and spirv.count_arguments(module) == len(args) + 2:
        metadata["profile_scratch_size"] = 0
    launch = {"kernel": name, "grid": [described.get(f"grid{axis}") for axis in "XYZ"], "args": args}
    return {**files, "launch.json": launch, f"{name}.json": metadata, f"{name}.spv": module}
