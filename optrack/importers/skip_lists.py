"""Reads skip lists into entries, telling the formats apart by their content."""

import io
import json
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext

from optrack.importers import model_lists, skip_dicts
from optrack.importers.entries import Entry, ticket_and_note, urls_in
from optrack.importers.names import clean_path, node_id
from optrack.importers.parsed import BrokenFile
from optrack.importers.tables import read_rows
from optrack.model.errors import InputError
from optrack.model.node_patterns import parse_node_pattern
from optrack.model.text import first_line, printable

SIZE_LIMIT = 16 << 20

_NODE_ID = re.compile(r"(?P<file>[^#:\[]+\.py)(?P<rest>(?:::\w+)+(?:\[.*\])?(?:@regexp)?|)|(?P<bare>test\w*(?:\[.*)?)")
_TRAILING_COMMENT = re.compile(r"(?<!\s)\s+#.*")
_XPU_OPS_LINE = r"(?:[-*>] )?(?P<struck>~~)?`?[\w-]+, ?(?P<owner>{}), ?(?P<name>{})`?(?:~~|\s|$)"
_XPU_OPS = re.compile(_XPU_OPS_LINE.format(r"[\w.-]*", r"test\w*(?:\[.*\])?"))
#: JUnit gives a module that could not be collected no class, and its dotted path as the name. A name with no path is a
#: test's.
_XPU_OPS_MODULE = re.compile(_XPU_OPS_LINE.format("", r"[\w-]+(?:[./][\w-]+)+"))
_XPU_OPS_OTHER = re.compile(_XPU_OPS_LINE.format(r"[\w.-]*", r"\w+"))
_MISTYPED_CASE = re.compile(r"[\w-]+[,;\t] ?[\w.-]*[,;\t] ?test")
_FENCE = re.compile(r"^```\w* *$", re.M)
_JSON = re.compile(r"\s*(?:\{|\[\s*[{\]])")
_CASES_HEADING = re.compile(r"\W{0,8}Cases:\W{0,8}")
_PYTORCH_NAME = re.compile(r"(?P<name>test[^\s(]*) +\((?P<owner>[\w.]+)\)")
_PYTORCH_TITLE = re.compile(rf"\bDISABLED +{_PYTORCH_NAME.pattern}")
#: A test that is off only on macOS or under a sanitizer must not excuse a failure on a GPU.
_DEVICES = {"linux": None, "inductor": None, "xpu": "xpu", "rocm": "AMD"}
#: The script that writes a dump names neither the repository nor the links.
_DUMPED_ISSUE = re.compile(r"Issue #(\d{1,9}): (.*)")
_ISSUES = "https://github.com/intel/torch-xpu-ops/issues/"


def _check_regex(entry: Entry) -> Entry:
    pattern = parse_node_pattern(entry.test)
    if entry.test.endswith("@regexp") and (pattern is None or pattern.regex is None):
        raise InputError(f'line {entry.line}: @regexp needs the form test[r"..."]@regexp')
    try:
        re.compile((pattern and pattern.regex) or "")
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f"line {entry.line}: not a regular expression ({error})") from error
    return entry


def _triton(lines: list[str]) -> Iterator[Entry]:
    """A run of comments speaks for the entries below it, up to the next comment."""
    comments: list[str] = []
    used = False
    for number, line in enumerate(lines, start=1):
        if line.startswith("#"):
            comments, used = [*([] if used else comments[-20:]), line.lstrip("# ")], False
        elif line:
            # Before the last bracket, a hash is part of the test's parameters.
            trailing = _TRAILING_COMMENT.search(line, line.rfind("]") + 1)
            text = line[: trailing.start()] if trailing else line
            if not (match := _NODE_ID.fullmatch(text)):
                raise InputError(f"line {number}: {first_line(line, 80)!r} is not a test's node id")
            (ticket, note), used = ticket_and_note([trailing[0].lstrip("# \t")] if trailing else comments), True
            ticket = ticket or ticket_and_note(comments)[0]
            test = match["bare"] or clean_path(match["file"]) + match["rest"]
            yield _check_regex(Entry(test, text, number, ticket, note))


def _xpu_ops(lines: list[str]) -> Iterator[Entry]:
    """One issue, or a dump of many. Only a list under `Cases:` counts: logs name tests in the same way."""
    in_list = not any(map(_CASES_HEADING.fullmatch, lines))
    ticket = title = None
    for number, line in enumerate(lines, start=1):
        if dumped := _DUMPED_ISSUE.fullmatch(line):
            in_list, ticket, title = False, _ISSUES + dumped[1], dumped[2][:500]
        elif _CASES_HEADING.fullmatch(line):
            in_list = True
        elif "|" in line and (model := model_lists.failing_model(line.split("|"), number)):
            yield model._replace(ticket=ticket, note=title or model.note)
        elif line.startswith("##"):
            in_list = False
        elif line.startswith("# ") and title is None:
            ticket = next(iter(urls_in(line)), None)
        elif in_list and (match := _XPU_OPS_MODULE.match(line)):
            file = match["name"].removesuffix(".py").replace(".", "/") + ".py"
            yield Entry(file, line, number, ticket, title, void="struck out" if match["struck"] else None)
        elif in_list and (match := _XPU_OPS.match(line)):
            void = "struck out" if match["struck"] else None
            yield Entry(node_id(match["owner"], match["name"]), line, number, ticket, title, void=void)
        elif in_list and _MISTYPED_CASE.match(line) and title is not None:
            # Somebody else wrote that issue, and the others in the dump are still good.
            yield Entry(first_line(line, 80), line, number, ticket, void="not of the form op_ut,dotted.Class,test_name")
        elif in_list and _MISTYPED_CASE.match(line):
            raise InputError(f"line {number}: {first_line(line, 80)!r} is not of the form op_ut,dotted.Class,test_name")
        elif in_list and (match := _XPU_OPS_OTHER.match(line)):
            yield Entry(node_id(match["owner"], match["name"]), line, number, ticket, void="not a test")


def _disabled(name: re.Match[str], line: int | None, ticket: str | None, platforms: list[str]) -> Iterator[Entry]:
    test = node_id(name["owner"].removesuffix(f".{name['name']}"), name["name"])
    note = f"platforms: {', '.join(platforms)}" if platforms else None
    devices = [_DEVICES[platform] for platform in platforms if platform in _DEVICES]
    if platforms and not devices:
        yield Entry(test, name[0], line, ticket, note, void="for other platforms")
        return
    for device in [None] if None in devices or not devices else dict.fromkeys(devices):
        yield Entry(test, name[0], line, ticket, note, device)


def _pytorch_titles(lines: list[str]) -> Iterator[Entry]:
    titles = [(index, title) for index, line in enumerate(lines) if (title := _PYTORCH_TITLE.search(line))]
    for (index, title), end in zip(titles, [*(index for index, _ in titles[1:]), len(lines)], strict=True):
        body = lines[index + 1 : end]
        listed = next((line.lower() for line in body if line.lower().startswith("platforms:")), "")
        # Other links in an issue's text lead to CI jobs.
        links = urls_in(lines[index]) or [line for line in body if urls_in(line) == [line]]
        yield from _disabled(title, index + 1, next(iter(links), None), re.findall(r"\w+", listed)[1:])


def _dumped_tables(issues: list[object]) -> Iterator[Entry]:
    for issue in issues:
        match issue:
            case {"issue_number": int(number), "issue_title": str(title), "table_rows": list(rows)}:
                models = (model_lists.failing_model(list(map(str, row))) for row in rows if isinstance(row, list))
                yield from (model._replace(ticket=f"{_ISSUES}{number}", note=title[:500]) for model in models if model)
            case _:
                raise InputError("a JSON list should hold issues with an issue_number, issue_title and table_rows")


def _json(text: str) -> Iterator[Entry]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"broken JSON ({error})") from error
    return _dumped_tables(document) if isinstance(document, list) else _pytorch_json(document)


def _pytorch_json(document: dict[str, object]) -> Iterator[Entry]:
    for key, value in document.items():
        name = _PYTORCH_NAME.fullmatch(key.strip().removeprefix("DISABLED "))
        match value:
            case [str(ticket), list(platforms)] if name and all(isinstance(platform, str) for platform in platforms):
                yield from _disabled(name, None, ticket.strip() or None, [p.strip().lower() for p in platforms])
            case _:
                raise InputError(
                    f'{first_line(key, 80)!r} is not of the form "test (__main__.Class)": [url, [platforms]]'
                )


def _is_of_xpu_ops(line: str) -> bool:
    named = _CASES_HEADING.fullmatch(line) or _XPU_OPS.match(line) or _XPU_OPS_MODULE.match(line)
    return bool(named or _DUMPED_ISSUE.fullmatch(line) or ("|" in line and model_lists.failing_model(line.split("|"))))


def parse_skip_list(text: str, path: str = "") -> list[Entry]:
    text = _FENCE.sub("", text)
    if _JSON.match(text):
        return list(_json(text))
    lines = [line.strip() for line in printable(text).split("\n")]
    if any(map(_is_of_xpu_ops, lines)):
        return list(_xpu_ops(lines))
    if skip_dicts.OPENING.search(text):
        return list(skip_dicts.skip_dict_entries(text))
    if (rows := read_rows(path, io.StringIO(text), model_lists.HEADERS)) is not None:
        return list(model_lists.expected_failures(path, rows))
    # A Triton list may quote one of PyTorch's titles in a comment.
    if any(map(_PYTORCH_TITLE.search, lines)) and not any(map(_NODE_ID.fullmatch, lines)):
        return list(_pytorch_titles(lines))
    return list(_triton(lines))


def read_skip_list(path: str) -> list[Entry]:
    """`-` is standard input."""
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as stream:
        data = stream.read(SIZE_LIMIT + 1)
    try:
        if len(data) > SIZE_LIMIT:
            raise InputError(f"a skip list may have at most {SIZE_LIMIT:,} bytes")
        if b"\0" in data:
            raise InputError("it is binary or UTF-16; save it as UTF-8")
        return parse_skip_list(re.sub("\r\n?", "\n", data.decode("utf-8-sig", "replace")), path)
    except (InputError, BrokenFile) as error:
        raise InputError(f"{'standard input' if path == '-' else path}: {error}.") from error
