"""Seeded histories of a lab, held against a simple model of the truth and against each other.

Each history is lived twice. A tidy lab makes one whole check a week. An untidy one has two hosts that merge, and it
shards, budgets, prunes and is interrupted. Both must give the model's verdict. OPTRACK_HISTORIES=N tries N seeds.
"""

import os
import random
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pytest
from fake_lab import PASSES, Health, Lab, blocking
from reports import junit

from optrack.compare import accepted
from optrack.store import acceptances, log
from optrack.tui.workspace import Workspace

#: With three shards or two, none is empty.
STEADY = [f"abs:float32:{n}" for n in range(6)]
CASES = [f"exp:float32:{n}" for n in range(3)]
MODELS = ["Arc B580"] * 4 + ["Arc A770"]
HEALTHS = [
    *[PASSES] * 5,
    *(Health("mismatch", wrong) for wrong in (1, 1, 4, 16, 64)),
    *(Health("exception", error=error, hidden=True) for error in ("KeyError: a", "TypeError: b")),
    *(Health(size=size) for size in (1060, 1120, 3000)),
    *(Health("crash"), Health("skip"), Health("mismatch", 1, flaky=True)),
]
TIDY, HOSTS = "tidy.db", ["one.db", "two.db"]


def within(now, allowed):
    """Whether a user who has knowingly put up with `allowed` has put up with `now`."""
    alike = (now.symptom, now.error) == (allowed.symptom, allowed.error)
    return alike and now.wrong < 10 * max(allowed.wrong, 1) and (now.flaky or not allowed.flaky)


class Ticket(NamedTuple):
    health: Health
    #: The driver on which it last failed.
    driver: int


class Truth:
    """What the user has put up with for one case on one device model."""

    def __init__(self):
        self.accepted, self.size, self.ticket = PASSES, PASSES.size, None
        #: How soon a flaky ticket ends depends on the number of attempts, which this model does not count.
        self.is_unsure = False

    def is_worse(self, now):
        if now.symptom == "skip" or self.accepted is None:
            return (now.symptom == "skip") != (self.accepted is None) and not now.passes
        return not now.passes and not (within(now, self.accepted) and now.flaky == self.accepted.flaky)

    def is_waived(self, now):
        return self.is_worse(now) and self.ticket and within(now, self.ticket.health)

    def has_grown(self, now):
        return now.symptom not in ("crash", "skip") and now.size > 1.1 * self.size

    def is_broken(self, now):
        return (self.is_worse(now) and not self.is_waived(now)) or self.has_grown(now)

    def see(self, now, driver):
        if self.ticket and now.passes and driver >= self.ticket.driver:
            self.is_unsure |= self.ticket.health.flaky
            self.ticket = None
        elif self.ticket and not now.passes and now.symptom != "skip":
            self.ticket = self.ticket._replace(driver=driver)

    def accept(self, now):
        if now.symptom not in ("crash", "skip"):
            self.size = now.size if self.has_grown(now) else min(self.size, now.size)
        if now.passes or (self.is_worse(now) and not self.is_waived(now)):
            self.accepted = None if now.symptom == "skip" else now
        elif not self.is_worse(now) and self.accepted:
            self.accepted = now._replace(wrong=min(now.wrong, self.accepted.wrong))


class History:
    def __init__(self, optrack, monkeypatch, seed):
        self.lab = Lab(optrack, monkeypatch, [*STEADY, *CASES], "max_code_growth = 10")
        self.machine, self.chance, self.story = self.lab.machine, random.Random(seed), []
        self.truth = {(model, case): Truth() for model in MODELS for case in CASES}
        self.drivers = {model: [{}] for model in MODELS}
        self.installed, self.imports, self.seen = dict.fromkeys(MODELS, 0), 0, set()
        for model in dict.fromkeys(MODELS):
            self.install(model)
            assert [self.lab.check("--accept", db=db).code for db in (TIDY, HOSTS[0])] == [0, 0]
        self.merge()

    def install(self, model):
        number = self.installed[model]
        self.machine.model, self.machine.driver, self.machine.health = model, number + 1, self.drivers[model][number]

    def merge(self):
        for source, target in (HOSTS, HOSTS[::-1]):
            assert self.lab("merge", source, db=target).code == 0

    def everywhere(self, *arguments):
        """In the tidy lab, and on one host of the other."""
        codes = [self.lab(*arguments, db=db).code for db in (TIDY, self.chance.choice(HOSTS))]
        self.merge()
        return codes

    def live(self, weeks):
        for _ in range(weeks):
            model, roll = self.chance.choice(MODELS), self.chance.random()
            drivers = self.drivers[model]
            if roll < 0.15:
                self.installed[model] = self.chance.randrange(len(drivers))
            elif roll < 0.9:
                changes = {case: self.chance.choice(HEALTHS) for case in self.chance.sample(CASES, 1 + (roll < 0.5))}
                drivers.append({**drivers[self.installed[model]], **changes})
                self.installed[model] = len(drivers) - 1
            self.install(model)
            self.story.append((model, self.machine.driver, {c[-1]: tuple(h) for c, h in self.machine.health.items()}))
            self.week({case: (self.truth[model, case], self.machine.health.get(case, PASSES)) for case in CASES})
            if self.chance.random() < 0.3:
                self.import_results()
            if self.chance.random() < 0.5:
                self.lab("prune", "--runs", "--old-baselines", "--keep-last", 0, "--yes", db=self.chance.choice(HOSTS))

    def week(self, cases):
        def broken():
            return {case for case, (truth, now) in cases.items() if truth.is_broken(now)}

        unsure = {case for case, (truth, _) in cases.items() if truth.is_unsure}
        if broken() - unsure and self.chance.random() < 0.3:
            self.quick_check(broken() - unsure, cases)
        tidy = self.lab.check(db=TIDY)
        self.all_agree(tidy)
        db, untidy = self.untidy_check()
        for replies in ([tidy], untidy):
            found = set().union(*map(blocking, replies))
            assert found - unsure == broken() - unsure
            assert max(reply.code for reply in replies) == bool(found)
        self.seen |= {tidy.code, *(flip["worse"] for flip in tidy.json["flips"])}
        for truth, now in cases.values():
            truth.see(now, self.machine.driver)
        if not broken() and not unsure and self.chance.random() < 0.3:
            self.quick_check(set(), cases)

        self.tend_tickets(cases, broken() - unsure)
        force = bool(broken() or unsure)
        if self.chance.random() < (0.4 if force else 0.9):
            by_mistake = force and self.chance.random() < 0.3
            self.story.append("revoked" if by_mistake else "forced" if force else "accepted")
            for where, replies in ((TIDY, [tidy]), (db, untidy)):
                # A merge has joined the shards, if a ticket was tended.
                there = {run["id"] for run in self.lab("runs", "--json", db=where).json["runs"]}
                made = [key for reply in replies if (key := reply.json["new"]["id"]) in there] or ["latest"]
                for verb in (["accept", *["--force"] * force], ["revoke"])[: 1 + by_mistake]:
                    assert {self.lab("baseline", *verb, run, db=where).code for run in made} == {0}
            for truth, now in cases.values() if not by_mistake else ():
                truth.accept(now)
        self.merge()

    def untidy_check(self):
        """Its database, and the replies that make up its verdict."""
        db, how = self.chance.choice(HOSTS), self.chance.choice(["shards", "budget", "interrupted", "whole"])
        self.story.append((how, db))
        if how == "shards":
            count = self.chance.choice([2, 3])
            return db, [self.lab.check("--shard", f"{n + 1}/{count}", db=db) for n in range(count)]
        self.machine.attempts_left = self.chance.randrange(12) if how == "interrupted" else None
        replies, self.machine.attempts_left = [self.lab.check(db=db)], None
        if replies[0].json["new"]["status"] == "incomplete":
            assert replies[0].code != 0 and self.lab("flips", db=db).code != 0
            replies = [self.lab("run", "--resume", "latest", "--json", db=db)]
        if how == "budget":
            self.lab.reach = self.chance.randint(1, len(self.lab.cases) - 1)
            replies.append(self.lab.check("--budget", "1h", db=db))
        return db, replies

    def tend_tickets(self, cases, broken):
        for case, (truth, now) in cases.items():
            name = f"{case} on {self.machine.model}"
            others = [t for (model, other), t in self.truth.items() if other == case and model != self.machine.model]
            # A ticket would be written for a failure on the other model as well.
            alone = all(
                driver.get(case, PASSES).passes
                for model in set(MODELS) - {self.machine.model}
                for driver in self.drivers[model]
            )
            wants_one = case in broken and truth.is_worse(now) and now.symptom != "skip" and alone and others
            if name in self.seen and (wants_one or self.chance.random() < 0.15):
                assert self.everywhere("known", "remove", name) == [0, 0]
                self.seen.remove(name), self.story.append(f"removed {name}")
                truth.ticket = None
            if wants_one and self.chance.random() < 0.6:
                self.merge()
                assert self.everywhere("known", "add", case, "--issue", name) == [0, 0]
                self.seen.add(name), self.story.append(f"filed {name}")
                was_flaky = any(driver.get(case, PASSES).flaky for driver in self.drivers[self.machine.model])
                truth.ticket, truth.is_unsure = Ticket(now, self.machine.driver), truth.is_unsure or was_flaky

    def quick_check(self, broken, cases):
        """It may miss a new failure that no replay sees, but no other, and it is quiet on the baseline's driver."""
        reply = self.lab.check("--quick", db=TIDY)
        self.seen.add(("quick", reply.code))
        if any(not (cases[case][1].hidden or cases[case][1].symptom == "skip") for case in broken):
            assert reply.code == 1
        if not broken and reply.json["base"]["stack"]["driver"] == reply.json["new"]["stack"]["driver"]:
            assert reply.code == 0

    def import_results(self):
        """Another job's reports, of which a whole file may be lost or a test may fail."""
        how = self.chance.choice(["whole", "whole", "lost", "declared", "fails"]) if self.imports else "whole"
        outcomes = {"a.py::test_a": "fail" if how == "fails" else "pass", "b.py::test_b": "pass"}
        self.imports += 1
        Path("job.xml").write_text(junit(dict(list(outcomes.items())[: 1 if how in ("lost", "declared") else 2])))
        self.everywhere(
            "import", "job.xml", "--label", f"job-{self.imports}", *["--covers", "listed"] * (how == "declared")
        )
        code = {"lost": 3, "fails": 1}.get(how, 0)
        assert self.imports == 1 or self.everywhere("flips") == [code] * 2, how
        assert self.everywhere("baseline", "accept", "latest") == [code] * 2

    def all_agree(self, check):
        if self.chance.random() < 0.7:
            return
        flips = self.lab("flips", "--json", db=TIDY)
        assert (flips.code, flips.json["flips"]) == (check.code, check.json["flips"])
        assert self.lab("report", db=TIDY).out.startswith("## FAIL" if check.code else "## OK")
        report = ElementTree.fromstring(self.lab("report", "--format", "junit", db=TIDY).out)
        assert {test.get("name") for test in report.findall(".//testcase[failure]")} == blocking(check)
        workspace = Workspace(Path(TIDY))
        assert workspace.review(workspace.base, workspace.new).verdict == check.json["verdict"]
        workspace.db.close()


@pytest.mark.parametrize("seed", range(int(os.environ.get("OPTRACK_HISTORIES", 3))))
def test_no_history_gets_a_false_green_or_a_noisy_week(optrack, monkeypatch, seed):
    history = History(optrack, monkeypatch, seed)
    try:
        history.live(12)
    finally:
        print(*history.story, sep="\n")
    assert 1 in history.seen


def writing_waivers_into_expectations(monkeypatch):
    accept = acceptances.accept

    def loosening(db, act, builds):
        accept(db, replace(act, loosened=act.loosened | act.waived, waived=frozenset()), builds)

    monkeypatch.setattr(acceptances, "accept", loosening)


def holding_only_to_the_last_acceptance(monkeypatch):
    monkeypatch.setattr(accepted, "in_lane", lambda acts, *_: acts[-1:])


def forgetting_what_was_pruned(monkeypatch):
    every = log.Log.every_acceptance.func

    def still_stored(written):
        return [act for act in every(written) if act.logged.run.id in written.stored]

    monkeypatch.setattr(log.Log, "every_acceptance", property(still_stored))


@pytest.mark.parametrize(
    ("put_back", "seed"),
    [(writing_waivers_into_expectations, 3), (holding_only_to_the_last_acceptance, 4), (forgetting_what_was_pruned, 5)],
)
def test_the_histories_find_a_fault_that_is_put_back(optrack, monkeypatch, put_back, seed):
    put_back(monkeypatch)
    history = History(optrack, monkeypatch, seed)
    with pytest.raises(AssertionError):
        history.live(12)
