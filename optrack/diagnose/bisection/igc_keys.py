"""Finds which of the keys that an IGC knows change a case. Only those that change its code are tried on the case."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase

from optrack.backends.ocloc import OCLOC, names_in_igc
from optrack.diagnose.bisection.gauges import cases_of
from optrack.diagnose.bisection.one_by_one import AS_IT_IS, Effects
from optrack.diagnose.bisection.search import EndsAlike, Search
from optrack.diagnose.bisection.step import UNTESTABLE
from optrack.model.errors import InputError
from optrack.model.failures import cause_of
from optrack.model.findings import Finding
from optrack.model.text import listing, plural
from optrack.model.variant import Variant
from optrack.runner.scratch import Scratch
from optrack.runner.target import environment
from optrack.runner.toolchain import Toolchain, choose_toolchain
from optrack.store import interned, kernels, runs
from optrack.store.database import open_for_reading

_PREFIX = "IGC_"
#: The values that turn something off.
_OFF = {f"{_PREFIX}Disable": "1", f"{_PREFIX}Enable": "0"}
#: Few keys change a kernel, so most groups of this size are cleared by one build.
_GROUP, _MOST_KEYS = 32, 2000


def is_pattern(suspect: str) -> bool:
    return any(sign in suspect.partition("=")[0] for sign in "*?[")


def _keys(patterns: Sequence[str], tool: Toolchain) -> dict[str, str]:
    names, found = [_PREFIX + name for name in names_in_igc(tool.path, tool.env)], {}
    for pattern, given, value in (each.partition("=") for each in patterns):
        for name in (name for name in names if fnmatchcase(name, pattern)):
            off = next((off for start, off in _OFF.items() if name.startswith(start)), None)
            if chosen := value if given else off:
                found[name] = chosen
    if not 0 < len(found) <= _MOST_KEYS:
        raise InputError(
            f"{listing(patterns)} matches {plural(len(found), 'name')} in IGC {tool.versions['igc']}, and from 1 to"
            f" {_MOST_KEYS:,} can be searched. With no value, only IGC_Disable* and IGC_Enable* count."
        )
    return found


def _effective(keys: Sequence[str], changes: Callable[[Sequence[str]], bool]) -> Iterator[str]:
    if keys and changes(keys):
        if len(keys) == 1:
            yield keys[0]
        else:
            yield from _effective(keys[: len(keys) // 2], changes)
            yield from _effective(keys[len(keys) // 2 :], changes)


def search_keys(search: Search, patterns: Sequence[str]) -> Finding:
    if search.request.scheduler or not all(is_pattern(each) and each.startswith(_PREFIX) for each in patterns):
        raise InputError(f"A pattern in --toggle starts with {_PREFIX}, and goes with no other toggle or --scheduler.")
    target = search.target
    if (plain := search.measure(AS_IT_IS, target, is_end=True)).state == UNTESTABLE:
        raise EndsAlike(f"The case cannot be tested: {plain.note}")
    with open_for_reading(search.db_path) as db:
        run = runs.get(db, plain.run or 0)
        every = {kernel for result in cases_of(db, run.id) for kernel in kernels.of_result(db, result)}
        modules = {k: text for k in every if k.stage == OCLOC.stage and (text := interned.text(db, k.input_hash))}
    if not modules or not all(kernel.build.arch for kernel in modules):
        raise EndsAlike("The case gave IGC no kernel that ocloc can build, so its keys cannot be searched.")
    tool = choose_toolchain(target, [OCLOC.stage], environment(target))
    if not run.stack["igc_build"] or tool.versions.get("igc_build") != run.stack["igc_build"]:
        raise InputError(f"{tool.path} does not load the IGC that the case uses ({run.stack['igc'] or 'unknown'}).")
    keys, seconds = _keys(patterns, tool), search.request.timeout
    search.progress.note(f"Finding which of {plural(len(keys), 'key')} change {plural(len(modules), 'kernel')}.")
    with closing(Scratch()) as scratch:

        def build(names: Sequence[str]) -> tuple[list[object], float]:
            env = {**tool.env, "IGC_DumpToCustomDir": str(scratch.root), **{name: keys[name] for name in names}}
            built = [
                replace(tool, env=env).within(scratch).build(*each, seconds, scratch.watch) for each in modules.items()
            ]
            made: list[object] = [b.kernels[0].binary_hash or (b.outcome, cause_of(b.kind, b.message)) for b in built]
            return made, max(each.seconds for each in built)

        usual, longest = build([])
        if build([])[0] != usual:
            raise EndsAlike("IGC builds the case's kernels otherwise each time, so no key can be told to change them.")
        # Some keys make IGC hang.
        seconds, names = min(seconds, 10 + 20 * longest), list(keys)
        groups = (names[start : start + _GROUP] for start in range(0, len(names), _GROUP))
        effective = [name for group in groups for name in _effective(group, lambda some: build(some)[0] != usual)]
    search.probe.one_stack = True
    effects = Effects(search, plain, {f"{n}={keys[n]}": target.under(Variant({n: keys[n]})) for n in effective})
    tried = f"Of {plural(len(keys), 'key')} in IGC {tool.versions['igc']}, {len(effective)} change what it builds"
    if not effects.found:
        return Finding(
            None, f"{tried}{f' ({listing(effective, 12)}), and none of those changes the case' * bool(effective)}."
        )
    return Finding(
        [effects.best], f"{tried}. {effects.sentence}", workaround=effects.best if effects.works_around else None
    )
