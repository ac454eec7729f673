"""Pairs the launches of a case's good run with its bad run's kernels, so that both get the good run's inputs."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from optrack.backends.vendors import COMPILERS
from optrack.compare import stages
from optrack.model.cases import Case
from optrack.model.errors import NoVerdict
from optrack.model.flips import inputs_differ
from optrack.model.launches import Launch, Recording
from optrack.model.results import Artifact, Result
from optrack.model.runs import Run
from optrack.runner.replay import sources
from optrack.runner.replay.sources import LaunchToReplay
from optrack.store import launches
from optrack.store.database import Db


class LaunchPair(NamedTuple):
    good: LaunchToReplay
    #: With the good launch's memory.
    bad: LaunchToReplay
    #: `ttir` where the bad run's module was not recorded and has to be made again. None is the usual stage.
    stage: str | None = None
    #: Whether the bad run's own recording of this launch ends with other memory.
    recorded_apart: bool = False
    #: Or whether it was seen to make the same of the same inputs.
    recorded_alike: bool = False

    @property
    def same_module(self) -> bool:
        return self.stage != "ttir" and _module(self.good.launch) == _module(self.bad.launch)


def _module(launch: Launch) -> list[tuple[str, int]]:
    return [item for item in launch.contents.items() if item[0] in COMPILERS]


def _made(launch: Launch, artifacts: Sequence[Artifact], stage_names: Iterable[str]) -> bool:
    """Whether a run made the very same kernel at one of these stages."""
    ours = {(launch.stem, stage, launch.contents.get(stage)) for stage in stage_names}
    return any(artifact[:3] in ours for artifact in artifacts)


def of_replay(db: Db, source: LaunchToReplay, stage: str | None, before: Result | None, after: Result) -> LaunchPair:
    """A launch that was replayed from this stage is its own good side."""
    good = source
    old = stages.artifacts_of(db, before)
    if _made(source.launch, old, COMPILERS) and (binary := next((a for a in old if a.stage == "binary"), None)):
        launch = source.launch._replace(contents={**source.launch.contents, "binary": binary.hash})
        if content := binary.content:
            good = LaunchToReplay(launch, source.origin, lambda *keys: {**source.read(), "binary": content})
    same = stage == "ttir" and _made(source.launch, stages.artifacts_of(db, after), COMPILERS)
    return LaunchPair(good, source, None if same else stage, recorded_apart=True)


def _pair(db: Db, good: Launch, recorded: Sequence[Launch], artifacts: Sequence[Artifact]) -> LaunchPair | None:
    def stored(launch: Launch) -> LaunchToReplay:
        return LaunchToReplay(launch, launch.case, partial(sources.stored_contents, db, launch))

    def likeness(other: Launch) -> tuple[object, ...]:
        same_inputs = len(good.inputs.items() & other.inputs.items())
        same_ttir = other.contents.get("ttir") == good.contents.get("ttir")
        return _module(other) == _module(good), same_ttir, other.tag == good.tag, same_inputs

    # Autotuning launches several kernels of one name.
    if alike := [other for other in recorded if (other.kernel, other.args) == (good.kernel, good.args)]:
        bad = max(alike, key=likeness)
        # Digests of other made-up values say nothing.
        apart = bad.outputs != good.outputs and (bad.inputs == good.inputs or not (good.made_up or bad.made_up))
        same = (bad.inputs, bad.outputs) == (good.inputs, good.outputs)
        return LaunchPair(stored(good), stored(bad.with_memory_of(good)), recorded_apart=apart, recorded_alike=same)
    if _made(good, artifacts, COMPILERS):
        return LaunchPair(stored(good), stored(good))
    return LaunchPair(stored(good), stored(good), "ttir") if _made(good, artifacts, ["ttir"]) else None


def _recording(db: Db, run: Run, case: Case) -> Recording | None:
    """A script holds the launches of all its graphs."""
    recorded = launches.of_run(db, run.id)
    return recorded.get(case) or (recorded.get(run.carrier) if run.carrier else None)


def of_test(db: Db, good: Run | None, bad: Run, before: Result | None, after: Result) -> list[LaunchPair]:
    """In the order of their launching. Raises NoVerdict, with the reason, where there is none."""
    if good is None or before is None or not before.clean_pass:
        raise NoVerdict("There is no run in which the case passed, to say what its launches should give.")
    if good.stack["device"] != bad.stack["device"] or inputs_differ(before, after):
        raise NoVerdict(f"The case had other inputs or another kind of device in {good.title}.")
    right, wrong = (_recording(db, run, after.case) for run in (good, bad))
    if not right or not right.launches:
        how = "" if right else " --record saves them."
        raise NoVerdict(f"{good.title} holds no launch of this case.{how}")
    artifacts = stages.artifacts_of(db, after)
    made = stages.artifacts_of(db, before)
    own = (launch for launch in right.launches if not after.case.is_graph or _made(launch, made, COMPILERS))
    pairs = [_pair(db, launch, wrong.launches if wrong else (), artifacts) for launch in own]
    if not any(pairs):
        raise NoVerdict(f"None of the case's kernels in {good.title} has a counterpart in {bad.title}.")
    return list(filter(None, pairs))
