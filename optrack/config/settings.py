"""Finds and checks optrack.toml. A mistake is named with its key."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from optrack.config.table import Table
from optrack.model.errors import InputError, did_you_mean
from optrack.model.kernel_limits import FAILING_EVENTS, NO_LIMITS, Limits
from optrack.model.options import Options
from optrack.model.pasted import parse_pasted
from optrack.model.secrets import HIDDEN
from optrack.model.selection import Selector
from optrack.model.variant import Variant

FILE_NAME = "optrack.toml"
MAX_BYTES = 4 << 20
#: Enters a stack that `optrack tools install` has made.
SETUP_SCRIPT = "env.sh"
#: The keys by which a set runs something other than OpInfo. Each is the option of that name.
_SUITES = ("pytest", "lit", "script", "recompile", "replay")


@dataclass(frozen=True)
class NamedStack:
    """How to reach a stack that is installed somewhere."""

    name: str | None = None
    python: str | None = None
    #: A shell script to source, such as oneAPI's setvars.sh.
    setup: str | None = None
    library_path: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    #: The compiler's program, for a recompile.
    tool: str | None = None


@dataclass(frozen=True)
class NamedStacks(Mapping[str, NamedStack]):
    """Those of optrack.toml, then those of `optrack tools install`, which are looked for only when one is asked for."""

    written: Mapping[str, NamedStack] = field(default_factory=dict)

    def __getitem__(self, name: str) -> NamedStack:
        return self.written.get(name) or installed_stacks()[name]

    def __iter__(self) -> Iterator[str]:
        return iter({**installed_stacks(), **self.written})

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass(frozen=True)
class GivenSecrets:
    """What the command in hand was given, and its runs hold only masked. It is never stored."""

    variant: Variant = field(default_factory=Variant)
    #: A suite's arguments, by their masked form.
    args: Mapping[tuple[str, ...], tuple[str, ...]] = field(default_factory=dict)

    def put_back(self, stored: Variant) -> Variant:
        env = {name: value for name, value in self.variant.env.items() if stored.env.get(name) == HIDDEN}
        config = {name: value for name, value in self.variant.config.items() if stored.config.get(name) == HIDDEN}
        return stored.overlaid(Variant(env, config))


@dataclass(frozen=True)
class Settings:
    path: Path | None = None
    db: str | None = None
    device: str | None = None
    python: str | None = None
    pytorch_dir: str | None = None
    jobs: int | None = None
    timeout: float | None = None
    confirm: int | None = None
    default_sets: tuple[str, ...] = ()
    default_variants: tuple[str, ...] = ()
    default_stacks: tuple[str, ...] = ()
    kernels: Limits = NO_LIMITS
    #: The OpInfo cases of each set. A set of another engine has none.
    sets: Mapping[str, tuple[Selector, ...]] = field(default_factory=dict)
    #: What else a set says, as the options of a command.
    set_options: Mapping[str, Options] = field(default_factory=dict)
    variants: Mapping[str, Variant] = field(default_factory=dict)
    stacks: Mapping[str, NamedStack] = field(default_factory=NamedStacks)
    secrets: GivenSecrets = field(default_factory=GivenSecrets, repr=False)

    @property
    def default_set(self) -> str | None:
        return next(iter(self.default_sets), None)

    def require(self, noun: str, name: str, known: Mapping[str, Any]) -> None:
        if name not in known:
            where = f"in {self.path}" if self.path else f"and no {FILE_NAME} was found (`optrack init` writes one)"
            hint = did_you_mean(name, known)
            hint += " `optrack tools list` shows those that are installed, or can be." if noun == "stack" else ""
            raise InputError(f"There is no {noun} named {name!r} {where}.{hint}")

    def named_stack(self, name: str) -> NamedStack:
        self.require("stack", name, self.stacks)
        return self.stacks[name]


def _read(path: Path) -> dict[str, Any]:
    import tomli

    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB.")
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8.") from error
    except (ValueError, RecursionError, OSError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def load(start: Path | None = None) -> Settings:
    """From the nearest optrack.toml, or pyproject.toml with a [tool.optrack], at or above the folder."""
    here = (start or Path.cwd()).resolve()
    for folder in (here, *here.parents):
        own, project = folder / FILE_NAME, folder / "pyproject.toml"
        if own.is_file():
            return _settings(Table(_read(own), own))
        # Somebody else's broken pyproject.toml is none of our business.
        ours = project.is_file() and b"optrack" in project.read_bytes()
        if ours and "optrack" in (tools := Table(_read(project), project).table("tool")).data:
            return _settings(tools.table("optrack"))
    return Settings()


def _settings(top: Table) -> Settings:
    sets, variants, stacks = top.table("sets"), top.table("variants"), top.table("stacks")
    read = {name: _set(sets, name) for name in sets.data}
    settings = Settings(
        path=top.file,
        db=top.path("db"),
        device=top.text("device"),
        python=top.program("python"),
        pytorch_dir=top.path("pytorch_dir"),
        jobs=top.number("jobs"),
        timeout=top.number("timeout"),
        confirm=top.number("confirm"),
        # A file with suites of its own describes a lab, and a check is then of all of it.
        default_sets=_default_sets(top) or (() if all(cases for cases, _ in read.values()) else tuple(read)),
        default_variants=top.texts("default_variants"),
        default_stacks=top.texts("default_stacks"),
        kernels=_limits(top.table("kernels")),
        sets={name: cases for name, (cases, _) in read.items()},
        set_options={name: options for name, (_, options) in read.items()},
        variants={name: _variant(variants.table(name)) for name in variants.data},
        stacks=NamedStacks({name: _stack(name, stacks.table(name)) for name in stacks.data}),
    )
    top.refuse_other_keys()
    for key, names, known in (
        ("default_set", settings.default_sets, {"smoke", *settings.sets}),
        ("default_variants", settings.default_variants, settings.variants),
        ("default_stacks", settings.default_stacks, settings.stacks),
    ):
        for name in names:
            if name not in known:
                raise top.mistake(key, f"names {name!r}, which is not defined.{did_you_mean(name, known)}")
    return settings


def _limits(table: Table) -> Limits:
    limits = Limits(
        table.number("max_code_growth", "percent"),
        table.number("max_spill_growth", "percent"),
        table.choices("fail_on", FAILING_EVENTS),
        table.number("max_slowdown", "percent"),
        table.number("max_compile_growth", "percent"),
    )
    table.refuse_other_keys()
    return limits


def _default_sets(top: Table) -> tuple[str, ...]:
    if isinstance(top.data.get("default_set"), list):
        return top.texts("default_set")
    return tuple(filter(None, [top.text("default_set")]))


def _set(sets: Table, name: str) -> tuple[tuple[Selector, ...], Options]:
    options = Options()
    if isinstance(sets.data[name], dict):
        table = sets.table(name)
        suites = {key: path for key in _SUITES if (path := table.path(key))}
        cases, options = table.texts("cases"), _set_options(table)
        table.refuse_other_keys()
        if len(suites) > 1:
            raise sets.mistake(name, f"has {' and '.join(suites)}; a set runs one suite.")
        if suites:
            return (), replace(options, cases=cases, **suites)  # type: ignore[arg-type]
    else:
        cases = sets.texts(name)
    if not cases:
        raise sets.mistake(name, f"holds no case, and names no suite with {', '.join(_SUITES)}.")
    try:
        return tuple(map(parse_pasted, cases)), options
    except InputError as error:
        raise sets.mistake(name, f"is wrong: {error}") from error


def _set_options(table: Table) -> Options:
    return Options(
        args=table.texts("args"),
        results=table.text("results"),
        device=table.text("device"),
        python=table.program("python"),
        arch=",".join(table.texts("arch")) or None,
        tool=table.program("tool"),
        on=table.texts("stacks"),
        variants=table.texts("variants"),
        env=table.values("env"),
        config=table.values("config"),
        jobs=table.number("jobs"),
        timeout=table.number("timeout"),
    )


def _variant(table: Table) -> Variant:
    env, unset = table.values("env"), table.variable_names("unset")
    if both := [name for name in unset if name in env]:
        raise table.mistake("unset", f"holds {both[0]}, which env sets.")
    variant = Variant({**env, **dict.fromkeys(unset)}, table.values("config"))
    table.refuse_other_keys()
    return variant


def _stack(name: str, table: Table) -> NamedStack:
    folders = tuple(table.resolved(folder) for folder in table.texts("library_path"))
    python, tool = table.program("python"), table.program("tool")
    stack = NamedStack(name, python, table.path("setup"), folders, table.values("env"), tool)
    table.refuse_other_keys()
    return stack


def _place(chosen: str | None, default: str) -> Path:
    if chosen:
        return Path(os.path.expanduser(chosen))
    from platformdirs import user_data_path

    return user_data_path("optrack") / default


def database_path(flag: str | None) -> Path:
    return _place(flag or os.environ.get("OPTRACK_DB") or load().db, "optrack.db")


def tools_folder() -> Path:
    return _place(os.environ.get("OPTRACK_TOOLS"), "tools").absolute()


def installed_stacks() -> dict[str, NamedStack]:
    def first(folder: Path, *names: str) -> str | None:
        return next((str(folder / name) for name in names if os.path.isfile(folder / name)), None)

    stacks = (
        NamedStack(folder.name, setup=first(folder, SETUP_SCRIPT), tool=first(folder, "ocloc", "ptxas"))
        for folder in sorted(tools_folder().glob("*"))
    )
    return {str(stack.name): stack for stack in stacks if stack.setup or stack.tool}
