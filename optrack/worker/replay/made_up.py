"""A launch on made-up values, which is held to a digest and a sample of each buffer.

Its memory may be gigabytes, so that stays on the device and passes through the host a piece at a time.
"""

from __future__ import annotations

import base64
import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from . import recipes
from .device import Device
from .memory import Buffer, Layout, Verdict, compare, dtype_of, mismatch, short_hash, values_of

_PIECE_BYTES, _HASHED_BYTES = 32 << 20, 4 << 20
#: A sample has both ends of its buffer, where masks decide, and one element of each stretch between them.
_AT_EACH_END, _BETWEEN = 128, 768
#: A share of an element's size and of the usual element's together. Nobody has chosen a tolerance for made-up values,
#: so these allow for a sum that is taken in another order, and the coarsest dtype of a launch counts for all.
_TOLERANCES = {"float64": 1e-7, "float32": 5e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
_SIZE_OF_ZEROS = 1e-3
_hashers = ThreadPoolExecutor(_PIECE_BYTES // _HASHED_BYTES)


class Digest(NamedTuple):
    #: Of the whole buffer. None where only the sample is known.
    hash: str | None
    sample: bytes


class Seen(NamedTuple):
    stray_write: str | None
    digests: list[Digest]


def _places(count: int) -> Any:
    if count <= 2 * _AT_EACH_END + _BETWEEN:
        return np.arange(count)
    stretch = (count - 2 * _AT_EACH_END) // _BETWEEN
    within = (recipes.noise("sample")[:_BETWEEN] % np.uint64(stretch)).astype(np.int64)
    between = _AT_EACH_END + stretch * np.arange(_BETWEEN) + within
    return np.concatenate([np.arange(_AT_EACH_END), between, np.arange(count - _AT_EACH_END, count)])


class MadeUp:
    def __init__(self, args: Sequence[Mapping[str, Any]], before: Sequence[bytes], after: Sequence[bytes] = ()) -> None:
        """`before` holds each buffer's recipe, and `after` its digest, which a launch that is being recorded lacks."""
        self._args, given = args, [json.loads(recipe) for recipe in before]
        self._buffers = [Buffer(each["bytes"], recipes.pattern(each, number)) for number, each in enumerate(given)]
        self.layout = Layout(self._buffers)
        self._dtypes = [dtype_of(number, args) for number in range(len(given))]
        self._units = [np.dtype(f"u{min(8, recipes.stored_as(dtype).itemsize)}") for dtype in self._dtypes]
        self._places = [_places(each.size // unit.itemsize) for each, unit in zip(self._buffers, self._units)]
        patterns = (np.frombuffer(each.pattern, unit) for each, unit in zip(self._buffers, self._units))
        #: Each buffer's sample before the launch.
        self.before = [each[places % max(len(each), 1)].tobytes() for each, places in zip(patterns, self._places)]
        self.after = [
            Digest(each["hash"], base64.b64decode(each["sample"]) if "sample" in each else old)
            for each, old in zip(map(json.loads, after), self.before)
        ]
        self.reference_hash = self._hash(self.after)
        self._rtol = max((_TOLERANCES.get(each.get("dtype", ""), 0.0) for each in args), default=0.0)

    @staticmethod
    def _hash(digests: Sequence[Digest]) -> int:
        return short_hash([(each.hash or "").encode() + each.sample for each in digests])

    def stored(self, digests: Sequence[Digest]) -> list[bytes]:
        """As `after` takes them. The sample of an input is left out, since it follows from the recipe."""
        samples = [{"sample": base64.b64encode(each.sample).decode()} for each in digests]
        return [
            json.dumps({"hash": each.hash, **({} if each.sample == old else sample)}).encode()
            for each, old, sample in zip(digests, self.before, samples)
        ]

    def _pieces(self, device: Device, base: int, number: int) -> Iterator[tuple[int, Any]]:
        """Each with the number of its first element. A piece lasts until the device is read again."""
        size, unit = self._buffers[number].size, self._units[number]
        for at in range(0, size, _PIECE_BYTES):
            piece = device.read(base + self.layout.starts[number] + at, min(_PIECE_BYTES, size - at))
            yield at // unit.itemsize, np.frombuffer(piece, unit)

    def _digest(self, device: Device, base: int, number: int) -> Digest:
        checksums, sample, places = list[int](), b"", self._places[number]
        for first, piece in self._pieces(device, base, number):
            parts = [piece.view(np.uint8)[at : at + _HASHED_BYTES] for at in range(0, piece.nbytes, _HASHED_BYTES)]
            checksums += _hashers.map(zlib.crc32, parts) if parts[1:] else map(zlib.crc32, parts)
            sample += piece[places[(first <= places) & (places < first + len(piece))] - first].tobytes()
        return Digest(hashlib.blake2b(str(checksums).encode(), digest_size=8).hexdigest(), sample)

    def look(self, device: Device, base: int) -> Seen:
        stray = self.layout.stray_write(lambda at, size: device.read(base + at, size))
        return Seen(stray, [self._digest(device, base, number) for number in range(len(self._buffers))])

    def moved(self, seen: Seen) -> list[int]:
        """The numbers of the buffers whose bits are not the recorded ones."""
        pairs = enumerate(zip(seen.digests, self.after))
        return [n for n, (got, wanted) in pairs if got.sample != wanted.sample or wanted.hash not in (None, got.hash)]

    def _tolerance(self, number: int, wanted: bytes, others: Any = ()) -> tuple[float, float]:
        """`others` says how large the elements are if the kernel wrote none of the sample."""
        dtype, unit = self._dtypes[number], self._units[number]
        if dtype not in _TOLERANCES:
            return 0.0, 0.0
        written = np.frombuffer(wanted, unit) != np.frombuffer(self.before[number], unit)
        sizes = abs((values_of(wanted, dtype)[written] if written.any() else np.asarray(others)).astype(np.float64))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        return self._rtol, self._rtol * (float(np.median(sizes)) if len(sizes) else _SIZE_OF_ZEROS)

    def _compare_sample(self, number: int, got: bytes) -> Verdict:
        wanted, dtype = self.after[number].sample, self._dtypes[number]
        tolerance = self._tolerance(number, wanted)
        if len(wanted) == self._buffers[number].size:
            return compare(number, got, wanted, self._args, tolerance)
        return mismatch(number, values_of(got, dtype), values_of(wanted, dtype), tolerance, self._places[number])[0]

    def judge(self, seen: Seen) -> tuple[str | None, list[Verdict], int]:
        differing = [self._compare_sample(number, seen.digests[number].sample) for number in self.moved(seen)]
        return seen.stray_write, differing, self._hash(seen.digests)

    def needs_witness(self, seen: Seen) -> bool:
        """Whether bits have moved in a buffer of which the sample shows only a part."""
        return any(len(self.after[n].sample) < self._buffers[n].size and self.after[n].hash for n in self.moved(seen))

    def compare_whole(self, device: Device, seen: Seen, base: int, right: int) -> Iterator[Verdict]:
        """The memory at `base`, where this was seen, with that at `right`, which has the recorded digests."""
        for number in self.moved(seen):
            dtype, theirs = self._dtypes[number], self._pieces(device, right, number)
            for first, piece in self._pieces(device, base, number):
                ours, other = piece.copy(), next(theirs)[1]
                if len(places := np.flatnonzero(ours != other)):
                    got, wanted = (values_of(each[places].tobytes(), dtype) for each in (ours, other))
                    tolerance = self._tolerance(number, self.after[number].sample, wanted)
                    yield mismatch(number, got, wanted, tolerance, first + places, len(ours))[0]
