"""One test has many spellings: a tool may leave out the start of its path, or the whole file."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping


def place_of(case: str) -> str:
    """What a test shares with its neighbours: its file, its lit folder, or its class where the file is unknown."""
    head, colons, _ = case.partition("::")
    return head if colons or head.endswith(".py") or "/" not in head else head.rpartition("/")[0]


def places_of(cases: Iterable[str]) -> set[str]:
    return {case[:end] if (end := case.find("::")) >= 0 else place_of(case) for case in cases}


def dotted(path: str) -> str:
    """As JUnit writes a Python file: `a/b.c/d.py` and `a/b/c/d.py` cannot be told apart in it."""
    return path.removesuffix(".py").replace("/", ".")


def _key(place: str) -> str:
    """A fuller spelling's key ends with the shorter one's. lit's JUnit turns the dots of a folder into _ or -."""
    return f".{dotted(place)}" if place.endswith(".py") else "\0" + re.sub("[.-]", "_", place)


def may_be_same_file(one: str, other: str) -> bool:
    return not one or not other or _key(one).endswith(_key(other)) or _key(other).endswith(_key(one))


def _file_and_rest(case: str) -> tuple[str, str]:
    file, _, rest = case.partition("::")
    return (file, rest) if file.endswith(".py") else ("", case)


def known_names(mentions: Collection[str], cases: Iterable[str], in_any_file: bool = False) -> dict[str, str]:
    """For each test that a log mentions in another tool's spelling, the case that it is.

    With `in_any_file`, a mention's file only chooses among the cases that fit, and its class may be left out.
    """
    by_function: dict[str, list[str]] = {mention.rpartition("::")[2]: [] for mention in mentions}
    for case in cases if mentions else ():
        if (namesakes := by_function.get(case.rpartition("::")[2])) is not None:
            namesakes.append(case)
    names = {}
    for mention in mentions:
        file, rest = _file_and_rest(mention)
        namesakes = by_function[mention.rpartition("::")[2]]
        fitting = [case for case in namesakes if _file_and_rest(case)[1] == rest or (in_any_file and "::" not in rest)]
        in_file = [case for case in fitting if may_be_same_file(_file_and_rest(case)[0], file)]
        if found := in_file or (fitting if in_any_file else []):
            # Of `test_x.py` and `a/test_x.py`, the second is the likelier meaning of `test/a/test_x.py`.
            names[mention] = mention if mention in found else max(found, key=len)
    return names


def _shorter_places(place: str, by_key: Mapping[str, list[str]]) -> list[str]:
    key = _key(place)
    endings = [key[start:] for start, character in enumerate(key) if start and character == "."]
    mangled = [other for other in by_key.get(key, ()) if other.count(".") < place.count(".")]
    return [*mangled, *(other for ending in endings for other in by_key.get(ending, ()))]


def fuller_places(cases: Collection[str], others: Iterable[str]) -> dict[str, str]:
    """For each place among `cases`, the fuller one among `others` that alone holds at least half of its tests."""
    sizes = Counter(map(place_of, cases))
    by_key: dict[str, list[str]] = defaultdict(list)
    for place in sizes:
        by_key[_key(place)].append(place)
    shorter: dict[str, list[str]] = {}
    shared: Counter[tuple[str, str]] = Counter()
    for other in others:
        place = place_of(other)
        if place not in shorter:
            shorter[place] = _shorter_places(place, by_key)
        rest = other[len(place) :]
        for candidate in shorter[place]:
            if candidate + rest in cases:
                shared[candidate, place] += 1
        if place.endswith(".py") and rest[2:] in cases:
            owner = place_of(rest[2:])
            shared[owner, f"{place}::{owner}"] += 1
    fitting = [pair for pair, count in shared.items() if 2 * count >= sizes[pair[0]]]
    claims = Counter(place for pair in fitting for place in pair)
    return {short: full for short, full in fitting if claims[short] == claims[full] == 1}


def respell(case: str, places: Mapping[str, str]) -> str:
    place = place_of(case)
    return places[place] + case[len(place) :] if place in places else case


def same_tests(one: Collection[str], other: Collection[str]) -> dict[str, str]:
    """The names of one side that the other side spells more or less fully."""
    pairs: dict[str, str] = {}
    if places := fuller_places(one, other):
        pairs |= {case: full for case in one if (full := respell(case, places)) in other}
    if places := fuller_places(other, one):
        pairs |= {full: case for case in other if (full := respell(case, places)) in one}
    return pairs
