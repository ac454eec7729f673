"""Writes the tests to skip in each project's format."""

import json
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from optrack.backends.vendors import backend_of
from optrack.compare.skips import Skip
from optrack.model.cases import PYTORCH_TEST_FILE, parse_case, pytorch_test_name
from optrack.model.node_patterns import Node
from optrack.model.spellings import dotted
from optrack.model.text import printable

Line = tuple[Node, Skip]


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _node_id(node: Node) -> str:
    return "::".join([node.file, *node.classes, node.function]) + node.parameters


def _xpu_ops_line(node: Node) -> str:
    return f"op_ut,{'.'.join([dotted(node.file), *node.classes])},{node.function}{node.parameters}"


def _pytorch_name(node: Node) -> str:
    return f"{node.function} (__main__.{node.classes[-1]})"


def _under_comments(lines: Sequence[Line], spell: Callable[[Node], str]) -> str:
    """Every group has a comment, or it would seem to belong to the ticket above it."""

    def comment(line: Line) -> tuple[bool, str]:
        skip = line[1]
        return skip.ticket is None, _one_line(skip.ticket or f"No ticket: {skip.cause}".replace("://", ":/"))

    groups = groupby(sorted(lines, key=comment), key=comment)
    return "\n".join(f"# {text}\n" + "".join(f"{spell(node)}\n" for node, _ in group) for (_, text), group in groups)


def _triton(lines: Sequence[Line], platforms: list[str]) -> str:
    return _under_comments(lines, _node_id)


def _xpu_ops(lines: Sequence[Line], platforms: list[str]) -> str:
    return "Cases:\n" + _under_comments(lines, _xpu_ops_line)


def _pytorch_json(lines: Sequence[Line], platforms: list[str]) -> str:
    return json.dumps({_pytorch_name(node): [skip.ticket or "", platforms] for node, skip in lines}, indent=2) + "\n"


def _pytorch_titles(lines: Sequence[Line], platforms: list[str]) -> str:
    below = f"Platforms: {', '.join(platforms)}\n" if platforms else ""
    titles = (f"DISABLED {_pytorch_name(node)} {_one_line(skip.ticket or '')}".rstrip() for node, skip in lines)
    return "".join(f"{title}\n{below}" for title in titles)


def _has_file(node: Node) -> bool:
    return bool(node.file)


def _is_method(node: Node) -> bool:
    return bool(node.classes) and not node.parameters


class Format(NamedTuple):
    can_name: Callable[[Node], bool]
    write: Callable[[Sequence[Line], list[str]], str]


FORMATS = {
    "triton": Format(_has_file, _triton),
    "xpu-ops": Format(_has_file, _xpu_ops),
    "pytorch": Format(_is_method, _pytorch_json),
    "pytorch-titles": Format(_is_method, _pytorch_titles),
}


def _node_of(test: str, device: str | None) -> Node | None:
    """None for what is not one Python test: a lit test, or a file that could not be collected."""
    if case := parse_case(test):
        name = device and pytorch_test_name(case, device).replace(".", "::")
        return Node.parse(f"{PYTORCH_TEST_FILE}::{name}") if name else None
    node = Node.parse(test)
    return node if node.function.isidentifier() and test.isprintable() else None


def write_skip_list(skips: Sequence[Skip], format_name: str, device: str | None) -> tuple[str, list[Skip]]:
    """The list, and the tests that this format has no way to name."""
    chosen = FORMATS[format_name]
    lines, left_out = [], []
    for skip in skips:
        node = _node_of(skip.test, device)
        if node and chosen.can_name(node):
            lines.append((node, skip))
        else:
            left_out.append(skip)
    return chosen.write(lines, list(backend_of(device).skip_platforms)), left_out
