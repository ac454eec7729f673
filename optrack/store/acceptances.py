"""Writes acceptances and revocations, and keeps the kernels' statistics that were accepted."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from optrack.model.acts import as_time
from optrack.model.cases import Case
from optrack.model.expectations import Acceptance
from optrack.model.kernel_limits import Built, binds_no_more, compiler_of
from optrack.model.kernel_pairs import counterparts
from optrack.model.kernels import Kernel
from optrack.model.observations import LoggedRun
from optrack.model.runs import Run
from optrack.store import acts, interned, kernels, log
from optrack.store.connection import Db

#: By case, oldest first: the kernels that an acceptance changed its expectation to.
AcceptedBuilds = dict[Case, list[tuple[Acceptance, Sequence[Kernel]]]]


def accept(
    db: Db,
    logged: LoggedRun,
    forced: bool = False,
    first: bool = False,
    waived: Collection[str] = (),
    retired: Collection[str] = (),
    gaps: Collection[str] = (),
    earlier: AcceptedBuilds | None = None,
    at: int | None = None,
) -> int:
    """`earlier` is what its kernels were held to. Call `settle` afterwards."""
    details = {
        "forced": forced,
        "first": first,
        "waived": sorted(waived),
        "retired": sorted(retired),
        "gaps": sorted(gaps),
    }
    act_id, run = acts.add(db, "accept", logged.key, details, at), logged.run
    changed = {}
    for case, now in kernels_by_case(db, run).items():
        held = (earlier or {}).get(case, [])
        # Whether --force loosens anything depends on the limits, which are not stored.
        same = held and list(held[-1][1]) == now
        if not same and (forced or not any(_binds_as_much(*each, now, run) for each in held)):
            changed[case] = now
    save_builds(db, act_id, changed)
    return act_id


def _binds_as_much(act: Acceptance, then: Sequence[Kernel], now: Sequence[Kernel], run: Run) -> bool:
    olds, compilers = counterparts(then, now), (compiler_of(act.logged.run), compiler_of(run))
    return all(
        old is not None and binds_no_more(Built(old, compilers[0], ""), Built(new, compilers[1], ""))
        for old, new in zip(olds, now, strict=True)
    )


def kernels_by_case(db: Db, run: Run) -> dict[Case, list[Kernel]]:
    """Without what differs between two builds that have the same statistics."""
    found = defaultdict(list)
    for _, (kernel, cases) in sorted(kernels.with_cases(db, run).uses.items()):
        for case in cases:
            found[case].append(Kernel(*kernel[:4], stats=kernel.stats))
    return found


def save_builds(db: Db, act_id: int, by_case: Mapping[Case, Sequence[Kernel]]) -> None:
    ids = interned.case_ids(db, dict.fromkeys(by_case, {}))
    texts = {case: json.dumps(listed, separators=(",", ":")) for case, listed in by_case.items()}
    builds = {text: interned.intern(db, "builds", {"kernels": text}) for text in set(texts.values())}
    rows = [(act_id, ids[case], builds[text]) for case, text in texts.items()]
    db.execute_many("INSERT OR IGNORE INTO accepted_builds VALUES (?, ?, ?)", rows)


def builds_of(db: Db, act_ids: Collection[int]) -> dict[int, dict[Case, list[Kernel]]]:
    """By the act's id."""
    query = """SELECT act_id, name, builds_id FROM accepted_builds CROSS JOIN cases
        WHERE cases.id = case_id AND act_id IN (SELECT value FROM json_each(?))"""
    rows = db.rows(query, [json.dumps(list(act_ids))])
    texts = interned.by_ids(db, "builds", "kernels", (key for *_, key in rows))
    builds = {key: list(map(Kernel.from_json, json.loads(text))) for key, text in texts}
    found: dict[int, dict[Case, list[Kernel]]] = defaultdict(dict)
    for act_id, name, key in rows:
        found[act_id][Case(name)] = builds[key]
    return found


def revoke(db: Db, run: Run) -> None:
    with db.transaction():
        for key in {act.logged.key for act in log.read(db).acceptances if act.logged.run.id == run.id}:
            acts.add(db, "revoke", key)
        settle(db)


def settle(db: Db) -> None:
    """Brings the table of accepted runs up to date with the log."""
    written = log.read(db)
    last = {act.logged.run.id: act.at for act in written.acceptances if act.logged.run.id in written.stored}
    rows = [(n, run_id, as_time(at)) for n, (run_id, at) in enumerate(sorted(last.items(), key=lambda e: e[1]), 1)]
    db.execute("DELETE FROM baselines")
    db.execute_many("INSERT INTO baselines VALUES (?, ?, ?)", rows)
