"""Case ids, and the other spellings that PyTorch gives the same test."""

import re
import sys
from functools import lru_cache
from typing import NamedTuple

#: What PyTorch's own test covers, and so what a selection without a dtype means.
DEFAULT_DTYPES = ("float16", "float32", "float64", "int32", "int64", "bool")
DTYPES = (
    *DEFAULT_DTYPES,
    *("bfloat16", "int8", "int16", "uint8", "uint16", "uint32", "uint64", "complex32", "complex64", "complex128"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
)
OPINFO_SUITE = "opinfo"
PYTORCH_TEST_FILE = "test/inductor/test_torchinductor_opinfo.py"
#: Charged with what goes wrong as a worker ends, after its last case. It has a result only when that is bad.
EXIT_CASE = "@exit"

_DTYPE = "|".join(DTYPES)
_CASE = re.compile(rf"(\w+):({_DTYPE})(?::([0-9]{{1,9}}))?")
_TEST_NAME = re.compile(rf"\btest_comprehensive_(\w+)_(cpu|cuda|xpu)_({_DTYPE})\b")
_TEST_CLASS = re.compile(r"\bTest[A-Z]\w*")


class OpCase(NamedTuple):
    """An OpInfo sample, or with no sample the whole test."""

    op: str
    dtype: str
    sample: int | None = None

    @property
    def test(self) -> str:
        return f"{self.op}:{self.dtype}"

    def __str__(self) -> str:
        return self.test if self.sample is None else f"{self.test}:{self.sample}"


def parse_case(case: str) -> OpCase | None:
    """None for a pytest node id or a lit path."""
    match = _CASE.fullmatch(case)
    # Interned, since each of 75,000 cases keeps its parts.
    return OpCase(sys.intern(match[1]), sys.intern(match[2]), int(match[3]) if match[3] else None) if match else None


def parse_test_name(text: str) -> tuple[OpCase, str] | None:
    """The whole test and its device, from any text that names one of PyTorch's Inductor OpInfo tests."""
    match = _TEST_NAME.search(text)
    if not match:
        return None
    # Other suites, such as TestDecomp, have tests of the same names.
    classes = _TEST_CLASS.findall(text)
    if classes and not any(name.startswith("TestInductorOpInfo") for name in classes):
        return None
    return OpCase(match[1], match[3]), match[2]


def pytorch_test_name(case: OpCase, device: str) -> str:
    return f"TestInductorOpInfo{device.upper()}.test_comprehensive_{case.op}_{device}_{case.dtype}"


class Case(str):
    """A case's id. It is stored, compared and shown as its text, and takes itself apart once, when first asked."""

    __slots__ = ("_opinfo",)
    _opinfo: OpCase | None

    def __new__(cls, text: str) -> "Case":
        return text if isinstance(text, Case) else super().__new__(cls, text)

    @property
    def opinfo(self) -> OpCase | None:
        """None for any other test."""
        try:
            return self._opinfo
        except AttributeError:
            self._opinfo = parse_case(self)
            return self._opinfo

    @property
    def is_whole_test(self) -> bool:
        """An OpInfo test as a log has it, with all its samples in one."""
        return self.opinfo is not None and self.opinfo.sample is None

    @property
    def is_test(self) -> bool:
        """False for a worker's exit, and for a test file as a whole."""
        return self != EXIT_CASE and ("::" in self or not self.endswith(".py"))

    @property
    def is_graph(self) -> bool:
        """One that a script compiles, such as `train.py::graph/Bert/forward`."""
        return self.partition("::")[2].startswith("graph/")

    @property
    def test(self) -> "Case":
        """An OpInfo sample's whole test. Any other case is its own."""
        return Case(self.opinfo.test) if self.opinfo else self

    @property
    def function(self) -> str:
        """The op, or the test without its parameters."""
        return self.opinfo.op if self.opinfo else self.partition("[")[0]

    @property
    def family(self) -> str:
        """What it shares its set-up with: the other samples of its test, or the other tests of its file."""
        return self.opinfo.test if self.opinfo else self.partition("::")[0]

    @property
    def suite(self) -> str:
        """A pytest test's file, or a lit test's suite."""
        if self.opinfo:
            return OPINFO_SUITE
        return self.partition("::" if "::" in self or self.endswith(".py") else "/")[0]

    @property
    def enclosing_names(self) -> list[str]:
        """Itself and each larger unit that holds it: its test and op, or its function, class and file."""
        if self.opinfo:
            return list(dict.fromkeys([self, self.opinfo.test, self.opinfo.op]))
        parts = self.function.split("::")
        return list(dict.fromkeys([self, *("::".join(parts[:end]) for end in range(len(parts), 0, -1))]))

    def with_sample(self, sample: int | None) -> "Case":
        return self if sample is None or not self.is_whole_test else Case(f"{self}:{sample}")


def sort_key(case: str) -> tuple[str, int]:
    """Orders sample 2 before sample 10."""
    head, _, tail = case.rpartition(":")
    return (sys.intern(head), int(tail)) if tail.isdecimal() and len(tail) < 10 else (case, -1)


@lru_cache(maxsize=4096)
def _glob(pattern: str) -> re.Pattern[str]:
    # Atomic by lookahead, so that a pattern with many stars cannot backtrack for ever.
    first, *rest = (re.escape(part).replace(r"\?", ".") for part in pattern.split("*"))
    middle = "".join(f"(?=(?P<g{n}>.*?{part}))(?P=g{n})" for n, part in enumerate(rest[:-1]))
    return re.compile(first + middle + (f".*{rest[-1]}" if rest else ""), re.DOTALL)


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def glob_matches(pattern: str, text: str) -> bool:
    """Only * and ? are wildcards: square brackets are part of pytest's ids."""
    return _glob(pattern).fullmatch(text) is not None if is_glob(pattern) else pattern == text
