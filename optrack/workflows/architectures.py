"""Makes one run for each architecture, since what is expected of a kernel depends on it."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from optrack.model.errors import InputError
from optrack.model.runs import Run
from optrack.model.text import listing, plural
from optrack.runner.host import Cache
from optrack.runner.planning import open_hosts
from optrack.runner.recompile.sources import scope_of
from optrack.runner.recompile.stock import Stock, is_among, stock_here, without_text
from optrack.runner.request import Request
from optrack.runner.schedule import in_shard
from optrack.runner.target import Target
from optrack.store import kernels, runs
from optrack.store.database import Db, open_for_reading


def _stock(request: Request) -> Stock | None:
    """None where something is wrong, which the run will say in its turn."""
    if request.scheduler:
        # The folder may be only where the workers are.
        with open_hosts(request) as hosts:
            return Stock(**hosts[0].ask(0, Cache("list"), {"do": "stock"}).fields)
    try:
        return stock_here(request.target)
    except InputError:
        return None


def _stated_by(db: Db, run: Run) -> list[str]:
    if run.options.only_arch:
        return [run.options.only_arch]
    if "device_name" in run.options.overrides:
        return sorted({str(kernel.build.arch) for kernel in kernels.of_each_architecture(db, run.id)})
    # An earlier release built for several architectures in one run, and named them all.
    return [name for name in str(run.stack["device_name"]).split(", ") if name != "unknown"]


def _accepted(db: Db, path: str, stock: Stock) -> Iterator[tuple[str, Run]]:
    """Each architecture that this source has to have a kernel for, with the baseline that says so."""
    # Whoever names the run of one architecture does not ask about the others.
    if (named := runs.by_uid(db, path)) and any(run.options.architecture for run in kernels.lineage(db, named)):
        return
    for run in runs.baselines(db):
        same_source = scope_of(run) == stock.scope or run.options.path == path
        if run.is_baseline and run.traits.subject == "kernel" and run.stack["device"] == stock.device and same_source:
            stated = _stated_by(db, run)
            # Runs of one set on two GPUs are two sources, though they are described alike.
            alike = os.path.isabs(path) or run.options.only_arch or stated[1:]
            if alike and not any(each.options.arch for each in kernels.lineage(db, run)):
                yield from ((arch, run) for arch in stated)


def _gaps(db: Db, accepted: Sequence[tuple[str, Run]], stock: Stock, names: Sequence[str]) -> dict[str, str]:
    """No run of today would miss these kernels."""
    gaps = {}
    for arch, run in accepted:
        key, today = f"architecture {arch}", stock.by_arch.get(arch, ())
        before = set(runs.found(db, run.id)).difference(stock.common) if names else ()
        if gone := [name for name in names if is_among(name, before) and not is_among(name, today)]:
            gaps[key] = f"{run.title} was accepted with {listing(gone)} for {arch}, and there is none today."
        elif not names and not today:
            gaps[key] = f"{run.title} was accepted with kernels for {arch}, and there is none today."
    return gaps


def _wanted(stock: Stock, names: Sequence[str]) -> list[str]:
    holding = (
        arch
        for arch, cases in sorted(stock.by_arch.items())
        if not names or any(is_among(name, [*cases, *stock.common]) for name in names)
    )
    return list(holding) if len(stock.by_arch) > 1 else []


def _named(target: Target, arch: str, apart: bool) -> Target:
    """Runs for which one device model was stated would otherwise share their expectations."""
    if apart and (model := target.overrides.get("device_name")):
        return replace(target, overrides={**target.overrides, "device_name": f"{model} ({arch})"})
    return target


def _as_stated(requests: Sequence[Request], stock: Stock) -> Iterator[Request]:
    first, names = requests[0], requests[0].selection.patterns
    model = first.target.overrides.get("device_name")
    with open_for_reading(Path(str(first.target.database))) as db:
        accepted = list(_accepted(db, str(first.target.path), stock))
        gaps = {} if first.purpose == "follow-up" else _gaps(db, accepted, stock, names)
    for request in (replace(each, stored=replace(each.stored, gaps=gaps)) for each in requests):
        for arch in _wanted(stock, names) or [""]:
            # An architecture keeps the name that it was accepted under, whichever others come and go.
            own = arch or next(iter(stock.by_arch), "")
            known = {run.stack["device_name"] for stated, run in accepted if stated == own}
            alone = {stated for stated, run in accepted if run.stack["device_name"] == model} == {own}
            apart = f"{model} ({own})" in known or (bool(arch) and not alone)
            yield request.aimed_at(_named(replace(request.target, only_arch=arch or None), own, apart))


def _with_lost_texts(request: Request) -> Request:
    """Those kernels are skipped, and a run that could build only the others has not shown that all is well."""
    names = request.selection.patterns
    lost = [] if os.path.isabs(str(request.target.path)) else in_shard(without_text(request.target), request.shard)
    if not (lost := [case for case in lost if not names or any(is_among(name, [case]) for name in names)]):
        return request
    reason = f"The text of {plural(len(lost), 'kernel')} was not kept, or has been pruned: {listing(lost)}."
    return replace(request, stored=replace(request.stored, gaps={**request.stored.gaps, "kernel texts": reason}))


def by_architecture(requests: Sequence[Request]) -> list[Request]:
    """`requests` differ only in their variants."""
    first = requests[0]
    of_kernels = first.target.traits.subject == "kernel"
    if first.target.arch:
        given = list(dict.fromkeys(map(str.strip, first.target.arch.split(","))))
        pairs = itertools.product(requests, given)
        requests = [r.aimed_at(_named(replace(r.target, arch=arch), arch, len(given) > 1)) for r, arch in pairs]
    elif stock := of_kernels and _stock(first):
        requests = list(_as_stated(requests, stock))
    return list(map(_with_lost_texts, requests) if of_kernels else requests)
