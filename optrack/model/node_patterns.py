"""How skip lists name Python tests: by as much of a node id as they know, or by a regex over the parameters."""

import re
from functools import lru_cache
from typing import NamedTuple

from optrack.model.cases import DTYPES, is_glob
from optrack.model.spellings import may_be_same_file

_WITH_REGEX = re.compile(r'([^\[]+)\[r"(.*)"\]@regexp')
#: PyTorch makes TestFooXPU.test_bar_xpu_float32 out of TestFoo.test_bar, and disables tests by either name.
_INSTANCE_SUFFIX = re.compile(rf"_(?:cpu|cuda|xpu|mps|meta)(?:_(?:{'|'.join(DTYPES)}))*$")
_CLASS_SUFFIX = re.compile(r"(?:CPU|CUDA|XPU|MPS|META)$")


class Node(NamedTuple):
    #: Empty when it is not known.
    file: str
    classes: tuple[str, ...]
    function: str
    #: With their brackets.
    parameters: str

    @classmethod
    def parse(cls, node_id: str) -> "Node":
        name, bracket, parameters = node_id.partition("[")
        *owners, function = name.split("::")
        file = owners.pop(0) if owners and owners[0].endswith(".py") else ""
        return cls(file, tuple(owners), function, bracket + parameters)

    @property
    def template(self) -> str:
        return _INSTANCE_SUFFIX.sub("", self.function)


class NodePattern(NamedTuple):
    node: Node
    #: Matched at the start of the parameters, as pytest-skip does.
    regex: str | None

    def names(self, case: str) -> bool:
        wanted, node = self.node, Node.parse(case)
        if wanted.function not in (node.function, node.template) or not may_be_same_file(wanted.file, node.file):
            return False
        generic_classes = tuple(_CLASS_SUFFIX.sub("", name) for name in node.classes)
        if (wanted.file or wanted.classes) and wanted.classes not in (node.classes, generic_classes):
            return False
        if self.regex is not None:
            return re.match(self.regex, node.parameters[1:-1]) is not None
        return wanted.parameters in ("", node.parameters)


@lru_cache(maxsize=1 << 16)
def parse_node_pattern(pattern: str) -> NodePattern | None:
    """None for a glob, an OpInfo case, a lit path, and a whole file or class."""
    with_regex = _WITH_REGEX.fullmatch(pattern)
    name = with_regex[1] if with_regex else pattern
    node = Node.parse(name)
    if is_glob(name) or not node.function.isidentifier() or not (with_regex or node.function.startswith("test")):
        return None
    return NodePattern(node, with_regex[2] if with_regex else None)


def exact_pattern(node_id: str) -> str:
    """`test_op[*]` names the test of multiplication, and must not be read as a glob."""
    name, _, parameters = node_id.partition("[")
    if not is_glob(parameters) or _WITH_REGEX.fullmatch(node_id):
        return node_id
    return f'{name}[r"{re.escape(parameters.removesuffix("]"))}$"]@regexp'
