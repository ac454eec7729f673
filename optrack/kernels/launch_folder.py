"""Reads and writes a launch folder. Whatever is read has been checked, so that no launch can reach past its memory."""

import base64
import json
import math
import re
import reprlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from optrack.backends.interface import field
from optrack.backends.vendors import BACKENDS, COMPILERS, backend_building
from optrack.kernels.hashing import stage_hash
from optrack.model.launches import MADE_UP, METADATA, SOURCE, WITNESS, Launch, is_of_memory, memory_hash, stem_of

DESCRIPTION = "launch.json"
MOST_BYTES = 256 << 20
_MOST_JSON_BYTES = 1 << 20
_MOST_MADE_UP_BYTES = 1 << 40
#: As in the worker: the most integers that are made up in an order, and the elements in a buffer's sample.
_MOST_ORDERED, _SAMPLED = 1 << 20, 1024
_DESCRIPTOR = ("shape", "strides", "padding")
ITEM_BYTES = {
    **{"bool": 1, "bfloat16": 2, "float16": 2, "float32": 4, "float64": 8, "complex64": 8, "complex128": 16},
    **{f"{kind}{8 * size}": size for kind in ("int", "uint") for size in (1, 2, 4, 8)},
}
_INTEGERS = {
    **{name: range(2) for name in ("i1", "u1")},
    **{f"i{bits}": range(-(1 << bits - 1), 1 << bits - 1) for bits in (8, 16, 32, 64)},
    **{f"u{bits}": range(1 << bits) for bits in (8, 16, 32, 64)},
}
_FLOATS = ("fp16", "bf16", "fp32", "f32", "fp64")
_STAGE_BY_SUFFIX = {
    "ttir": "ttir",
    **{stage: stage for stage in COMPILERS},
    **{backend.binary_suffix: "binary" for backend in BACKENDS if backend.compiler},
}


class Flaw(ValueError):
    """Why a folder is not a whole launch."""


def _require(condition: object, flaw: str) -> None:
    if not condition:
        raise Flaw(flaw)


def _bytes_of(file: Path, most: int) -> bytes:
    _require(file.is_file(), f"it has no file {file.name}")
    _require(file.stat().st_size <= most, f"{file.name} is past the limit of {most >> 20} MiB")
    return file.read_bytes()


def _object_in(content: bytes, name: str) -> Mapping[str, Any]:
    try:
        found = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise Flaw(f"{name} cannot be read ({error})") from error
    _require(isinstance(found, dict), f"{name} does not hold a JSON object")
    return dict(found)


def _are_counts(values: object, below: int = 1 << 62) -> bool:
    return isinstance(values, list) and all(type(value) is int and 0 <= value < below for value in values)


def _whole(value: Any) -> Any:
    """JSON has one kind of number, and some writers spell 3 as 3.0."""
    if isinstance(value, list):
        return [each if isinstance(each, list) else _whole(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 1 << 53 else value


def _shown(value: object) -> str:
    return "missing" if value is None else reprlib.repr(value)


def _scalar(argument: Mapping[str, Any], which: str) -> dict[str, Any]:
    kind, value = str(argument.get("type")), argument.get("value")
    if kind in _INTEGERS:
        value = _whole(value)
        fits = isinstance(value, int) and int(value) in _INTEGERS[kind]
    else:
        _require(kind in _FLOATS, f"{which} has neither a buffer nor a known type")
        fits = isinstance(value, float) or value in ("NaN", "Infinity", "-Infinity")
        fits = fits or (isinstance(value, int) and value.bit_length() < 1024)
    _require(fits, f"the value of {which} does not fit its type, {kind} (it is {_shown(value)})")
    return {"value": value, "type": kind}


def _descriptor(given: object, which: str) -> dict[str, Any]:
    shape, strides, padding = (given.get(name) if isinstance(given, dict) else None for name in _DESCRIPTOR)
    sizes = _are_counts(shape, 1 << 32) and _are_counts(strides) and 0 < len(shape or ()) == len(strides or ()) <= 5
    _require(sizes and padding in ("zero", "nan"), f"the descriptor of {which} lacks its shape, strides or padding")
    return dict(zip(_DESCRIPTOR, (shape, strides, padding), strict=True))


def _pointer(argument: Mapping[str, Any], size: int, which: str) -> dict[str, Any]:
    dtype, offset = str(argument.get("dtype")), argument.get("offset", 0)
    _require(dtype in ITEM_BYTES, f"{which} has the unknown dtype {dtype[:40]}")
    _require(_are_counts([offset], size + 1), f"the offset of {which} is outside its buffer of {size:,} bytes")
    item = ITEM_BYTES[dtype]
    _require(offset % item == size % item == 0, f"the offset or the buffer of {which} ends inside a {dtype}")
    pointer = {"buffer": argument["buffer"], "offset": offset, "dtype": dtype}
    pointer |= {"compared": False} if argument.get("compared") is False else {}
    pointer |= {"descriptor": _descriptor(argument["descriptor"], which)} if "descriptor" in argument else {}
    if (shape := argument.get("shape")) is None:
        return pointer
    _require(_are_counts(shape) and len(shape) <= 32, f"the shape of {which} is not a list of sizes")
    strides = argument.get("strides") or [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
    _require(_are_counts(strides) and len(strides) == len(shape), f"the strides of {which} do not match its shape")
    last = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    _require(0 in shape or offset + (last + 1) * item <= size, f"the shape of {which} reaches past its buffer")
    return {**pointer, "shape": shape, "strides": strides}


def _check_recipe(recipe: Mapping[str, Any], name: str, dtypes: set[str]) -> None:
    _require(_are_counts([recipe.get("bytes")], _MOST_MADE_UP_BYTES), f"{name} does not give a size in `bytes`")
    _require(not any("complex" in dtype for dtype in dtypes), f"{name} is for complex numbers, which are not made up")
    if "low" not in recipe:
        return
    dtype, numbers = str(recipe.get("dtype")), [recipe[key] for key in ("low", "high", "also") if key in recipe]
    _require(dtype in ITEM_BYTES and (dtype in dtypes or "uint8" in dtypes), f"{name} has not its buffer's dtype")
    integers = _INTEGERS.get({"bool": "u1"}.get(dtype) or dtype.replace("uint", "u").replace("int", "i"))
    fits = all(
        type(each) is int and each in integers if integers else type(each) in (int, float) and abs(each) < 1e38
        for each in numbers
    )
    _require(fits and "high" in recipe and recipe["low"] <= recipe["high"], f"{name} has no range that fits {dtype}")
    can_be_ordered = integers and "also" not in recipe and recipe["bytes"] <= _MOST_ORDERED * ITEM_BYTES[dtype]
    orders = (None, *(("rising", "distinct") if can_be_ordered else ()))
    _require(recipe.get("order") in orders, f"{name} cannot have the order {_shown(recipe.get('order'))}")


def _check_digest(digest: Mapping[str, Any], name: str, size: int, item: int) -> None:
    _require(isinstance(digest.get("hash", 0), str | None), f"{name} has no `hash`")
    try:
        length = len(base64.b64decode(digest["sample"], validate=True)) if "sample" in digest else None
    except (ValueError, TypeError) as error:
        raise Flaw(f"the sample in {name} is not base64") from error
    _require(length in (None, min(size, _SAMPLED * item)), f"the sample in {name} does not fit its buffer")


def _made_up_memory(folder: Path, dtypes: Sequence[set[str]]) -> dict[str, bytes]:
    """`dtypes` has those of each buffer's pointers."""
    memory = {key: _bytes_of(folder / key, MOST_BYTES) for key in WITNESS.values() if (folder / key).exists()}
    if memory:
        _check_metadata(_bytes_of(folder / WITNESS[METADATA], _MOST_JSON_BYTES), WITNESS[METADATA])
        _require(memory.get(WITNESS["code"]), f"it has no {WITNESS['code']} to go with {WITNESS[METADATA]}")
    for number, own in enumerate(dtypes):
        recipe, digest = (f"{number}.{side}" for side in MADE_UP)
        memory |= {key: _bytes_of(folder / key, _MOST_JSON_BYTES) for key in (recipe, digest)}
        _check_recipe(fields := _object_in(memory[recipe], recipe), recipe, own)
        item = ITEM_BYTES.get(min(own), 1) if len(own) == 1 else 1
        _check_digest(_object_in(memory[digest], digest), digest, fields["bytes"], item)
    return memory


def _kept_memory(folder: Path, buffers: int) -> dict[str, bytes]:
    memory: dict[str, bytes] = {}
    for number in range(buffers):
        for key in (f"{number}.before", f"{number}.after"):
            memory[key] = _bytes_of(folder / key, MOST_BYTES)
        _require(len(memory[f"{number}.before"]) == len(memory[key]), f"{number}.before and {key} differ in size")
        _require(sum(map(len, memory.values())) <= 2 * MOST_BYTES, f"it holds over {MOST_BYTES >> 20} MiB of memory")
    return memory


def _check_metadata(content: bytes, name: str) -> None:
    metadata = _object_in(content, name)
    lanes = field(metadata, int, "threads_per_warp") or field(metadata, int, "target", "warp_size")
    threads = (field(metadata, int, "num_warps") or 0) * (lanes or 0)
    _require(0 < threads <= 1 << 16, f"{name} does not say how many threads run a program")
    _require(_are_counts([metadata.get("shared")], 1 << 30), f"{name} does not give the size of shared memory")


def _kernel_files(folder: Path, name: str) -> dict[str, bytes]:
    files = {METADATA: _bytes_of(folder / f"{name}.json", _MOST_JSON_BYTES)}
    _check_metadata(files[METADATA], f"{name}.json")
    for suffix, stage in {**_STAGE_BY_SUFFIX, SOURCE: SOURCE}.items():
        if (file := folder / f"{name}.{suffix}").exists():
            files[stage] = _bytes_of(file, MOST_BYTES)
            _require(files[stage], f"{file.name} is empty")
    for stage in files.keys() & COMPILERS.keys():
        files[stage], embedding = COMPILERS[stage].unpack(files[stage])
        files |= {"binary": embedding} if embedding else {}
        flaw = COMPILERS[stage].flaw(files[stage])
        _require(not flaw, f"{name}.{stage} cannot be built, because {flaw}")
    return files


def _within(folder: Path, name: str) -> Path:
    _require(re.fullmatch(r"\w[\w.$-]{0,200}", name), f"{_shown(name)} is not the name of a file in it")
    return folder / name


def read_converted(folder: Path, convert: Callable[..., Mapping[str, Any]]) -> tuple[Launch, dict[str, bytes]]:
    """Another tool's folder. `convert` reads its files by name, and gives those of a launch folder."""
    try:
        files = convert(lambda name: _bytes_of(_within(folder, name), MOST_BYTES), MOST_BYTES)
    except ValueError as error:
        raise Flaw(str(error)) from error
    with tempfile.TemporaryDirectory() as copy:
        for name, content in files.items():
            _within(Path(copy), name).write_bytes(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )
        return read(Path(copy))


def read(folder: Path) -> tuple[Launch, dict[str, bytes]]:
    """The launch, and its contents under the same keys."""
    described = _object_in(_bytes_of(folder / DESCRIPTION, _MOST_JSON_BYTES), DESCRIPTION)
    name, grid, given = described.get("kernel"), _whole(described.get("grid")), described.get("args")
    _require(
        isinstance(name, str) and re.fullmatch(r"\w[\w.$]*", name),
        f"`kernel` is not a kernel's name (it is {_shown(name)})",
    )
    _require(_are_counts(grid, 1 << 31) and len(grid or ()) == 3, f"`grid` is not three counts (it is {_shown(grid)})")
    _require(
        isinstance(given, list) and all(isinstance(each, dict) for each in given), "`args` is not a list of objects"
    )
    given = [{key: value if key == "value" else _whole(value) for key, value in each.items()} for each in given or ()]
    numbers = [argument["buffer"] for argument in given if "buffer" in argument]
    _require(numbers, "no argument is a buffer, so there is nothing to compare")
    left_out = [each["buffer"] for each in given if "buffer" in each and each.get("compared") is False]
    _require(any(number not in left_out for number in numbers), "none of its buffers is compared")
    _require(_are_counts(numbers, len(numbers)), "its buffers are not numbered from 0")
    dtypes = [{str(each.get("dtype")) for each in given if each.get("buffer") == n} for n in range(max(numbers) + 1)]
    made_up = (folder / "0.recipe").exists()
    _require(not (made_up and left_out), "a buffer with a recipe is always compared")
    memory = _made_up_memory(folder, dtypes) if made_up else _kept_memory(folder, len(dtypes))
    sizes = Launch("", (), (), dict.fromkeys(memory, 0)).sizes(memory)
    args = [
        _pointer(argument, sizes[argument["buffer"]], f"argument {position}")
        if "buffer" in argument
        else _scalar(argument, f"argument {position}")
        for position, argument in enumerate(given)
    ]
    contents = {**_kernel_files(folder, stem_of(str(name))), **memory}
    hashes = {key: hash_of(key, content) for key, content in contents.items()}
    _require(isinstance(tag := described.get("tag", ""), str) and tag.isascii(), "`tag` is not plain text")
    return Launch(str(name), list(grid or ()), args, hashes, tag), contents


def hash_of(key: str, content: bytes) -> int:
    """A stage goes by the hash of its artifact, so that it is stored once."""
    return stage_hash(key, content) if key in _STAGE_BY_SUFFIX.values() else memory_hash(content)


def write(folder: Path, launch: Launch, contents: Mapping[str, bytes]) -> None:
    folder.mkdir(parents=True)
    described = {"kernel": launch.kernel, "grid": launch.grid, "args": launch.args}
    described |= {"tag": launch.tag} if launch.tag else {}
    (folder / DESCRIPTION).write_text(json.dumps(described, indent=1) + "\n", encoding="utf-8")
    binary = next((backend_building(key).binary_suffix for key in launch.contents if key in COMPILERS), "bin")
    for key in launch.contents:
        suffix = {METADATA: "json", "binary": binary}.get(key, key)
        (folder / (key if is_of_memory(key) else f"{launch.stem}.{suffix}")).write_bytes(contents[key])
