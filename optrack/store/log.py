"""Reads the log: its runs, its acceptances, and each case's history in them."""

import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property

from optrack.model.cases import EXIT_CASE, Case
from optrack.model.expectations import Acceptance
from optrack.model.measures import Measured
from optrack.model.observations import HASH_FIELDS, LoggedRun, Observation, Sighting
from optrack.model.runs import Run
from optrack.store import acts, interned, observing, results, runs
from optrack.store.connection import Db

#: The time of a run that is not in the log, being incomplete or a follow-up.
_NOT_YET = 2**62


def read(db: Db) -> "Log":
    return db.remembered("log", lambda: Log(db))


class Log:
    def __init__(self, db: Db) -> None:
        self.db, self._measured = db, dict[int, dict[Case, Measured]]()
        stored = {run.id: run for run in runs.listed(db)}
        rows = db.rows("SELECT id, key, run_id, logged, description, ran FROM logged_runs")
        # A run that holds several architectures is logged in parts, each with a key and a description of its own.
        made = [
            stored[run_id] if run_id in stored and stored[run_id].key == key else observing.described(text, run_id)
            for _, key, run_id, _, text, _ in rows
        ]
        self._first_seen: dict[str, tuple[str, int]] = {}
        times = {key: logged for _, key, _, logged, _, _ in rows}
        # Joining shards shows nothing new.
        times |= {
            run.key: max(known)
            for run in made
            if (known := [times[s.uid] for s in run.options.shards if s.uid in times])
        }
        entries = (
            LoggedRun(run, row_id, key, times[key], zlib.decompress(ran), self._first_seen)
            for run, (row_id, key, *_, ran) in zip(made, rows, strict=True)
        )
        self.by_key = {each.key: each for each in sorted(entries, key=lambda each: (each.order, each.key))}
        joined = {shard.uid for run in made for shard in run.options.shards}
        #: Oldest first. Shards that have been joined count once, as the whole.
        self.runs = [each for each in self.by_key.values() if each.key not in joined]
        self.stored = stored.keys()
        for each in reversed(self.runs):
            values = (each.run.options.stack_name, *(each.run.stack[name] for name in HASH_FIELDS))
            self._first_seen |= dict.fromkeys(filter(None, values), each.order)

    @cached_property
    def tests(self) -> int:
        """A mask that leaves out the workers' exit, which every set has."""
        return ~self.bits([EXIT_CASE])

    def same_set(self, one: LoggedRun, other: LoggedRun) -> bool:
        """Whether they share a case, or else a selection. Two projects may each have a folder `tests`."""
        mine, theirs = ((each.run.selection.key, each.run.options.root) for each in (one, other))
        return mine == theirs or bool(one.cases & other.cases & self.tests)

    def entry_for(self, run: Run) -> LoggedRun:
        """Also for a run that is not in the log."""
        ran = observing.ran(self.db, run.id) if run.id and run.key not in self.by_key else b""
        unlogged = LoggedRun(run, 0, run.key, _NOT_YET, ran, self._first_seen)
        return self.by_key.get(run.key, unlogged)

    def before(self, today: LoggedRun) -> list[LoggedRun]:
        """The earlier runs that bear on it."""
        own = {today.key, *(shard.uid for shard in today.run.options.shards)}
        alike = (each for each in self.runs if each.key not in own and today.follows(each))
        return [e for e in alike if e.order < today.order and all(s.uid != today.key for s in e.run.options.shards)]

    def before_in_suite(self, today: LoggedRun) -> list[LoggedRun]:
        return [each for each in self.before(today) if each.run.suite == today.run.suite]

    @cached_property
    def every_acceptance(self) -> list[Acceptance]:
        """Oldest first, with those that have been revoked."""
        made: list[Acceptance] = []
        for act in acts.listed(self.db, "accept", "revoke"):
            if act.kind == "revoke":
                made = [replace(e, revoked=e.revoked or act.at) if e.logged.key == act.subject else e for e in made]
            elif act.subject in self.by_key:
                made.append(Acceptance.of(act, self.by_key[act.subject]))
        return made

    @cached_property
    def acceptances(self) -> list[Acceptance]:
        return [act for act in self.every_acceptance if not act.revoked]

    def names(self, cases: int) -> list[Case]:
        """Those whose bits are set."""
        return [Case(name) for _, name in interned.by_ids(self.db, "cases", "name", observing.ids_in(cases))]

    def bits(self, cases: Iterable[str]) -> int:
        return int.from_bytes(observing.bits(_ids(self.db, cases).values()), "little")

    def gone_wrong_under(self, prefixes: Iterable[str]) -> list[Observation]:
        """As `gone_wrong`, without reading every case that one bad driver once broke."""
        # A whole test goes by the sample that it stopped at, so its name is shorter than a pattern for that.
        starts = {prefix.partition(":")[0] for prefix in prefixes}
        query = """SELECT name, observation FROM observations o CROSS JOIN cases c
            WHERE c.id = case_id AND NOT passed AND case_id IN (SELECT cases.id FROM json_each(?) CROSS JOIN cases
                WHERE name >= value AND name < value || char(1114111))"""
        return [Observation.from_text(*row) for row in self.db.rows(query, [json.dumps(list(starts))])]

    def gone_wrong(self, among: Iterable[LoggedRun] | None = None) -> list[Observation]:
        """Each distinct way in which a case did not pass, in these runs or in any."""
        within = (
            "AND o.id IN (SELECT observation_id FROM sightings WHERE logged_id IN (SELECT value FROM json_each(?)))"
        )
        query = "SELECT name, observation FROM observations o CROSS JOIN cases c WHERE c.id = case_id AND NOT passed"
        given = [] if among is None else [json.dumps([each.id for each in among])]
        return [Observation.from_text(*row) for row in self.db.rows(f"{query} {within * len(given)}", given)]

    def measured(self, logged: LoggedRun) -> dict[Case, Measured]:
        if not logged.id:
            return observing.measured(self.db, logged.run.id)
        if logged.id not in self._measured:
            packed = self.db.value("SELECT measured FROM logged_runs WHERE id = ?", [logged.id])
            found = json.loads(zlib.decompress(packed)) if packed else {}
            self._measured[logged.id] = {Case(name): Measured(*each) for name, each in found.items()}
        return self._measured[logged.id]

    def observations_in(self, logged: LoggedRun) -> list[Observation]:
        query = """SELECT name, observation FROM sightings CROSS JOIN observations o CROSS JOIN cases c
            WHERE logged_id = ? AND o.id = observation_id AND c.id = case_id"""
        return [Observation.from_text(*row) for row in self.db.rows(query, [logged.id])]


def _ids(db: Db, cases: Iterable[str]) -> dict[str, int]:
    query = "SELECT name, id FROM cases WHERE name IN (SELECT value FROM json_each(?))"
    return dict(db.rows(query, [json.dumps(list(cases))]))


class Histories:
    """What the logged runs showed of these cases."""

    def __init__(self, log: Log, cases: Collection[Case], with_relatives: bool = False) -> None:
        """With relatives, a whole test speaks for its samples, and they for it, in a run that has only the other."""
        wanted = set(cases)
        self._tests_in = cache(lambda file: log.bits(results.case_names(log.db, f"{file}::")))
        whole = {case for case in cases if case.is_whole_test} if with_relatives else set()
        self._samples = {test: results.case_names(log.db, f"{test}:") for test in whole}
        wanted.update(*self._samples.values(), (case.test for case in cases if with_relatives))
        self._ids, self._with_relatives = _ids(log.db, wanted), with_relatives
        self._seen: dict[str, dict[int, Observation]] = defaultdict(dict)
        query = """SELECT name, observation,
                (SELECT json_group_array(logged_id) FROM sightings WHERE observation_id = o.id)
            FROM observations o CROSS JOIN cases c
            WHERE c.id = case_id AND case_id IN (SELECT value FROM json_each(?))"""
        for name, text, logged in log.db.rows(query, [json.dumps(list(self._ids.values()))]):
            self._seen[name] |= dict.fromkeys(json.loads(logged), Observation.from_text(name, text))

    def telling(self, case: Case) -> Collection[int]:
        """The ids of the logged runs that showed more of it than a plain pass."""
        return self._seen.get(case, ())

    def ran(self, case: Case, logged: LoggedRun) -> bool:
        key = self._ids.get(case, 0)
        return key >> 3 < len(logged.ran) and bool(logged.ran[key >> 3] >> (key & 7) & 1)

    def in_each(self, case: Case, among: Sequence[LoggedRun]) -> list[Sighting | None]:
        """None for a run that did not run the case."""
        key, seen = self._ids.get(case, 0), self._seen.get(case, {})
        place, bit = key >> 3, 1 << (key & 7)
        found = [
            (Sighting(each, seen[each.id]) if each.id in seen else each.passed)
            if place < len(each.ran) and each.ran[place] & bit
            else None
            for each in among
        ]
        if not case.is_test:
            # A worker's exit and the loading of a test file have a result only when they go wrong.
            tests = 0 if case == EXIT_CASE else self._tests_in(case)
            implied = (each.cases & tests if tests else case == EXIT_CASE for each in among)
            return [
                own or (each.passed if went_well else None)
                for own, each, went_well in zip(found, among, implied, strict=True)
            ]
        if self._with_relatives and case.opinfo and (case.is_whole_test or case.test in self._ids):
            return [own or self._by_relatives(case, each) for own, each in zip(found, among, strict=True)]
        return found

    def of(self, case: Case, among: Sequence[LoggedRun]) -> list[Sighting]:
        return list(filter(None, self.in_each(case, among)))

    def _by_relatives(self, case: Case, logged: LoggedRun) -> Sighting | None:
        relatives = [each for each in self._samples.get(case, [case.test]) if self.ran(each, logged)]
        seen = (self._seen.get(each, {}).get(logged.id) for each in relatives)
        if wrong := next((each for each in seen if each and not each.result.clean_pass), None):
            sample = wrong.result.where.opinfo and wrong.result.where.opinfo.sample
            as_this = wrong._replace(
                result=wrong.result._replace(case=case, sample=sample if case.is_whole_test else None)
            )
            return Sighting(logged, as_this) if case.is_whole_test or wrong.result.where == case else None
        options = logged.run.options
        all_samples = logged.run.selection.covers(case) and not (options.shard or options.budget or options.quick)
        return logged.passed if relatives and (all_samples or not case.is_whole_test) else None
