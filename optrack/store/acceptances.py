"""Writes acceptances and revocations, and keeps the kernels' statistics that were accepted."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from optrack.model.acts import as_time
from optrack.model.cases import Case
from optrack.model.expectations import Acceptance
from optrack.model.kernel_limits import compiler_of
from optrack.model.kernels import Kernel
from optrack.model.runs import Run
from optrack.store import acts, interned, kernels, log
from optrack.store.connection import Db

#: By case, oldest first: the kernels that an acceptance changed its expectation to.
AcceptedBuilds = dict[Case, list[tuple[Acceptance, Sequence[Kernel]]]]


def accept(db: Db, act: Acceptance, earlier: AcceptedBuilds) -> None:
    """`earlier` is what its kernels were held to. Call `settle` afterwards."""
    act_id, run = acts.add(db, "accept", act.logged.key, act.details(), act.at or None), act.logged.run

    def has_changed(case: Case, now: list[Kernel]) -> bool:
        last, then = earlier[case][-1] if case in earlier else (act, [])
        # An estimate of spills means something only beside another from the same compiler.
        estimated = any(kernel.stats and kernel.stats.spill_estimate for kernel in now)
        return then != now or case in act.raised or (estimated and compiler_of(last.logged.run) != compiler_of(run))

    save_builds(db, act_id, {case: now for case, now in kernels_by_case(db, run).items() if has_changed(case, now)})


def kernels_by_case(db: Db, run: Run) -> dict[Case, list[Kernel]]:
    """Without what differs between two builds that have the same statistics."""
    found = defaultdict(list)
    for _, (kernel, cases) in sorted(kernels.with_cases(db, run).uses.items()):
        for case in cases:
            found[case].append(kernel._replace(binary_hash=None))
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
