"""Finds the launches to replay: those of a stored run, or those in a folder."""

import json
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from optrack.backends import spirv_runner
from optrack.backends.vendors import COMPILERS
from optrack.kernels import launch_folder
from optrack.kernels.launch_folder import Flaw
from optrack.model.cases import Case
from optrack.model.errors import InputError
from optrack.model.kernels import Kernel
from optrack.model.launches import METADATA, Launch, options_tag, told_apart
from optrack.model.text import listing, plural, printable
from optrack.runner.folders import files_under
from optrack.store import launches, runs
from optrack.store.database import Db

_MOST_NAMED = 5


class LaunchToReplay(NamedTuple):
    launch: Launch
    #: For messages: its folder, or its id.
    origin: str
    #: Its contents are read only for its turn, so that memory does not grow with the number of launches.
    #: Given keys, it may leave the other contents out.
    read: Callable[..., Mapping[str, bytes]]


class LaunchesToReplay(NamedTuple):
    #: What tells this recording from another, so that each has a baseline of its own.
    scope: str
    by_case: dict[Case, LaunchToReplay]


def kernel_of(launch: Launch, contents: Mapping[str, bytes], stage: str) -> Kernel:
    """As the compiler that reads this stage would be given it."""
    build = COMPILERS[stage].build_of(json.loads(contents[METADATA]), contents[stage])
    return Kernel(launch.stem, stage, launch.contents[stage], build)


def stored_contents(db: Db, launch: Launch, *keys: str) -> dict[str, bytes]:
    wanted = {key: launch.contents[key] for key in keys or launch.contents}
    try:
        found = launches.contents(db, wanted.values())
    except zlib.error as error:
        raise Flaw(f"what is stored of it is damaged ({error})") from error
    if missing := [key for key, content_hash in wanted.items() if content_hash not in found]:
        raise Flaw(f"its {missing[0]} is no longer stored")
    return {key: found[content_hash] for key, content_hash in wanted.items()}


def of_run(db: Db, uid: str) -> LaunchesToReplay:
    run = runs.by_uid(db, uid)
    if run is None:
        raise InputError("The run whose launches were replayed is not in this database. Name another with --replay.")
    found = {launch.case: launch for made in launches.of_run(db, run.id).values() for launch in made.launches}
    if not found:
        raise InputError(
            f"{run.title} has no launch to replay. Launches of Triton kernels are saved by --record, and"
            " `optrack prune` drops those of old runs."
        )
    missing = set(launches.missing_contents(db, run.id))
    if broken := [case for case, launch in found.items() if not missing.isdisjoint(launch.contents.values())]:
        raise InputError(f"The recording of {run.title} is incomplete: parts of {listing(broken)} are not stored.")
    by_case = {
        case: LaunchToReplay(launch, case, partial(stored_contents, db, launch)) for case, launch in found.items()
    }
    return LaunchesToReplay(f"from the recording {uid[:12]}", by_case)


def _read_again(folder: Path, launch: Launch, *keys: str) -> Mapping[str, bytes]:
    again, contents = _read(folder)
    if again != launch:
        raise Flaw("its folder has changed since the run began")
    return contents


def _read(folder: Path) -> tuple[Launch, dict[str, bytes]]:
    if (folder / spirv_runner.EXPECTED).exists() and not (folder / launch_folder.DESCRIPTION).exists():
        return launch_folder.read_converted(folder, spirv_runner.launch_files)
    return launch_folder.read(folder)


def in_folder(path: Path) -> LaunchesToReplay:
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. --replay takes the folder that holds {launch_folder.DESCRIPTION}.")
    found, tags, flaws = {}, {}, []
    # Memory without a description is a launch too, and must not go unnoticed.
    marks = (launch_folder.DESCRIPTION, "0.before", "0.after", "0.recipe", "0.digest", spirv_runner.EXPECTED)
    for folder in dict.fromkeys(file.parent for file in files_under(path, "launches") if file.name in marks):
        try:
            launch, contents = _read(folder)
        except (Flaw, OSError) as error:
            flaws.append(f"The launch in {folder} cannot be replayed: {error}.")
        else:
            found[folder] = launch
            tags[id(launch)] = options_tag(contents[METADATA], launch.contents.get("binary"))
    if flaws:
        others = [f"The same goes for {plural(len(flaws) - _MOST_NAMED, 'other')}."] if flaws[_MOST_NAMED:] else []
        raise InputError("\n".join([*flaws[:_MOST_NAMED], *others]))
    if not found:
        raise InputError(
            f"{path} holds no launch: there is no {launch_folder.DESCRIPTION} in it, and no"
            f" {spirv_runner.EXPECTED} beside SPIRVRunner's files."
        )
    apart = told_apart(list(found.values()), lambda launch: tags[id(launch)])
    by_case = {
        launch.case: LaunchToReplay(launch, f"the launch in {folder}", partial(_read_again, folder, as_read))
        for (folder, as_read), launch in zip(found.items(), apart, strict=True)
    }
    return LaunchesToReplay(f"from {printable(path.name)}", by_case)
