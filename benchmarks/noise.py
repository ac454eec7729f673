"""How often made-up histories of noisy models raise a false alarm, and how soon a real slowdown is found.

python -m benchmarks.noise [--labs N]
"""

import argparse
import math
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from optrack.compare.comparison import Comparison, compare, numbers_of
from optrack.model.cases import Case
from optrack.model.kernel_limits import NO_LIMITS
from optrack.model.results import Attempt
from optrack.model.runs import Run
from optrack.model.stack import full_stack
from optrack.store import recording, runs
from optrack.store.database import Db, open_for_writing
from optrack.workflows.accept import accept
from optrack.workflows.confirmation import DEFAULT_CONFIRMATIONS

CASES, LEAST_NOISE, MOST_NOISE = 500, 0.005, 0.08
SETTLING_WEEKS, QUIET_WEEKS = 8, 5
STEP, STEADY, SLOW_HOST = 1.08, 0.01, 1.12
#: Whether it can measure again, and the share of measurements that something disturbs.
SETTINGS = {"imports": (False, 0.0), "checks": (True, 0.0), "checks with outliers": (True, 0.02)}


class Lab:
    def __init__(self, seed: int, measures_again: bool, outliers: float) -> None:
        self.random, self.measures_again, self.outliers = random.Random(seed), measures_again, outliers
        ratio = MOST_NOISE / LEAST_NOISE
        self.noise = {Case(f"models::m{n}"): LEAST_NOISE * ratio ** self.random.random() for n in range(CASES)}

    def _time(self, case: Case, factor: float) -> float:
        disturbed = self.random.uniform(1.1, 1.8) if self.random.random() < self.outliers else 1
        return factor * disturbed * math.exp(self.random.gauss(0, self.noise[case]))

    def week(self, db: Db, base: Run | None, slower: dict[Case, float], host: float = 1) -> Run:
        run = runs.create(db, Run(full_stack({"device": "xpu", "device_name": "made up"}), "pytest"), list(self.noise))
        due = list(self.noise)
        for _ in range(1 + DEFAULT_CONFIRMATIONS * self.measures_again):
            with db.transaction():
                for case in due:
                    times = self._time(case, 10 * host * slower.get(case, 1)), self._time(case, 20 * host)
                    measures = dict(zip(("latency_ms", "eager_latency_ms"), times, strict=True))
                    recording.record(db, run.id, Attempt(case, "pass", measures=measures), secrets=frozenset())
            speeds = numbers_of(db, base, run, NO_LIMITS).speeds if base and self.measures_again else {}
            if not (due := [case for case, shift in speeds.items() if shift.speed != "same"]):
                break
        return runs.update(db, run.id, complete=True)

    def what_if(self, path: Path, base: Run, slower: dict[Case, float], host: float = 1) -> Comparison:
        with open_for_writing(shutil.copy(path, path.with_name("what-if.db"))) as db:
            return compare(db, base, self.week(db, base, slower, host))


def follow(lab: Lab, path: Path, counts: Counter[str]) -> None:
    base = None
    for week in range(SETTLING_WEEKS + QUIET_WEEKS):
        if base and week == SETTLING_WEEKS:
            steady = [case for case, noise in lab.noise.items() if noise <= STEADY][:20]
            stepped = lab.what_if(path, base, dict.fromkeys(steady, STEP))
            counts["steps"] += len(steady)
            counts["steps failed"] += sum(flip.case in steady for flip in stepped.blocking)
            counts["steps named"] += sum(flip.case in steady for flip in stepped.flips)
            counts["steps blamed on the host"] += bool(stepped.numbers.alike)
            counts["slow hosts named"] += lab.what_if(path, base, {}, SLOW_HOST).numbers.alike == "eager"
        with open_for_writing(path) as db:
            run = lab.week(db, base, {})
            alarm = bool(base and compare(db, base, run).blocking)
            counts["alarms" if week >= SETTLING_WEEKS else "early alarms"] += alarm
            base = accept(db, run, alarm, NO_LIMITS)


def main(labs: int) -> None:
    for name, setting in SETTINGS.items():
        counts = Counter[str]()
        for seed in range(labs):
            with tempfile.TemporaryDirectory() as folder:
                follow(Lab(seed, *setting), Path(folder) / "lab.db", counts)
        print(
            f"{name}: alarms in {counts['alarms']} of {labs * QUIET_WEEKS} quiet weeks"
            f" ({counts['early alarms']} of {labs * (SETTLING_WEEKS - 1)} while settling);"
            f" of {counts['steps']} steps, {counts['steps failed']} fail and {counts['steps named']} are named;"
            f" {counts['slow hosts named']} of {labs} slow hosts are named,"
            f" and {counts['steps blamed on the host']} others",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labs", type=int, default=20, help="How many seeded histories to follow in each setting.")
    main(parser.parse_args().labs)
