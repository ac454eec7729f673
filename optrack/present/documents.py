"""The JSON forms of runs, results and comparisons. Fields are added, never renamed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

from optrack.compare.history import ResultDetails
from optrack.compare.standing import Standing
from optrack.compare.statistics import KernelComparison, KernelListing
from optrack.compare.tickets import Ticket
from optrack.model.kernel_changes import spills
from optrack.model.kernels import Stats
from optrack.model.known import KnownIssue
from optrack.model.repro import repro_commands
from optrack.model.results import OUTCOMES, Detail, Inputs, Mismatch, Result
from optrack.model.runs import Run
from optrack.model.shifts import Shift
from optrack.model.text import hex_digest
from optrack.present import statistics
from optrack.present.known import state_line
from optrack.present.numbers import NumbersView, slow_host
from optrack.present.results import finding_documents
from optrack.present.review import Review
from optrack.present.runs import PassRates, pass_rates

Document = dict[str, Any]
#: Attribution reads a case's whole history, so it is given for this many clusters.
_ATTRIBUTED_CLUSTERS = 50


def run_document(run: Run) -> Document:
    return {
        "id": run.id,
        "label": run.label,
        "status": run.status,
        "engine": run.engine,
        "env": dict(run.variant.env),
        "config": dict(run.variant.config),
        "counts": {outcome: run.counts.get(outcome, 0) for outcome in OUTCOMES},
        "stack": dict(run.stack),
        "started": run.started,
        "purpose": run.purpose,
        "set": run.selection.name or run.options.set_name,
        "planned": run.planned,
        "accepted": run.accepted,
        "baseline": run.is_baseline,
        "note": run.note,
        "stopped": run.stopped,
        "warnings": list(run.warnings),
        "reuse": run.options.reuse,
        "shard": run.options.shard,
        "coverage": run.options.coverage,
    }


def _mismatch(figures: Mismatch | None) -> Document | None:
    return dict(zip(("count", "total", "max_abs", "max_rel"), figures, strict=True)) if figures else None


def result_documents(
    results: Sequence[Result], details: Mapping[int | None, Detail], inputs: Mapping[int | None, Inputs]
) -> list[Document]:
    documents = []
    for result in results:
        op, dtype, sample = result.case.opinfo or (None, None, None)
        detail, given = details[result.detail_id], inputs.get(result.inputs_id)
        document = {
            "case": result.case,
            "op": op,
            "dtype": dtype,
            "sample": result.sample if sample is None else sample,
            "outcome": result.outcome,
            "kind": result.kind,
            "flaky": bool(result.flaky),
            "message": detail.message,
            "seconds": result.ms / 1000,
            "mismatch": _mismatch(detail.mismatch),
            "attempts": result.attempts,
            "bad_attempts": result.bad_attempts,
            "order_dependent": bool(result.order_dependent),
            "error_ratio": result.error_ratio,
            "measures": result.measures,
            "inputs": given and given.description,
            "inputs_hash": hex_digest(given.hash if given else None),
            "output_hash": hex_digest(result.output_hash),
            "output_varies": bool(result.output_varies),
            "reference_hash": hex_digest(result.reference_hash),
        }
        documents.append(document)
    return documents


def known_document(issue: KnownIssue) -> Document:
    document = {each.name: getattr(issue, each.name) for each in fields(issue) if each.compare}
    document["kinds"] = list(document.pop("symptoms"))
    return document


def ticket_document(ticket: Ticket) -> Document:
    return {
        "id": ticket.id,
        "issue": ticket.issue,
        "owner": ticket.owner,
        "note": ticket.note,
        "state": ticket.state,
        "patterns": list(map(known_document, ticket.patterns)),
        "cases": list(ticket.cases),
        "first_bad": ticket.first_bad and run_document(ticket.first_bad),
        "last_good": ticket.last_good and run_document(ticket.last_good),
        "workarounds": ticket.workarounds,
        "findings": [
            {"case": s.case, "question": s.question, "culprit": s.finding.culprit, "sentence": s.finding.sentence}
            for s in ticket.findings
        ],
        "devices": [
            {
                "device": state.device,
                "state": state.state,
                "since": run_document(state.since),
                "last_run": state.last_run.id,
                "failing": list(state.failing),
                "sentence": state_line(state),
            }
            for state in ticket.devices
        ],
    }


def _shift(shift: Shift) -> Document:
    fields = ("measure", "before", "after", "speed", "limit", "like_eager")
    return {name: getattr(shift, name) for name in fields}


def _numbers(numbers: NumbersView) -> Document:
    suites = [
        {"suite": each.name, "cases": len(each.speeds), "percent": each.percent, "eager_percent": each.eager_percent}
        for each in numbers.suites
    ]
    return {
        "percent": numbers.percent,
        "suites": suites,
        "alike": numbers.comparison.numbers.alike,
        "slow_host": slow_host(numbers.comparison),
        "sentences": list(numbers.sentences()),
        "cases": {case: list(map(_shift, shifts)) for case, shifts in numbers.comparison.numbers.shifts.items()},
    }


def review_document(review: Review) -> Document:
    comparison, found = review.comparison, defaultdict(list)
    for saved in review.findings(*comparison.flips):
        found[saved.case].append(saved)
    return {
        "base": run_document(comparison.base),
        "new": run_document(comparison.new),
        "changed": comparison.changed,
        "compared": comparison.compared,
        "not_compared": comparison.not_compared,
        "failing_not_compared": [result.case for result in comparison.lone_failures],
        "added": list(comparison.added),
        "dropped": list(comparison.dropped),
        "unproven": [{"subject": gap.subject, "reason": gap.reason} for gap in comparison.unproven],
        "standing_gaps": [{"subject": gap.subject, "reason": gap.reason} for gap in comparison.standing_gaps],
        "newly_waived": list(comparison.newly_waived),
        "failed_checks": [run.id for run in review.failed_checks],
        "verdict": review.verdict,
        "notes": review.notes,
        "flips": [
            {
                "case": flip.case,
                "change": flip.change,
                "before": flip.before and flip.before.outcome,
                "after": flip.after and flip.after.outcome,
                "known": flip.known and flip.known.issue,
                "first_diff": review.first_diffs[flip.case],
                "blocking": flip.blocking,
                "worse": flip.worse and flip.worse.name,
                "lapsed": flip.lapsed and flip.lapsed.issue,
                "since": flip.since and flip.since.title,
                "found_in": flip.found_in and flip.found_in.title,
                "kind": flip.subject.kind,
                "inputs_differ": flip.inputs_differ,
                "attempts": flip.after.attempts if flip.after else 0,
                "bad_attempts": flip.after.bad_attempts if flip.after else 0,
                "order_dependent": bool(flip.after and flip.after.order_dependent),
                "error_ratio": [side and side.error_ratio for side in (flip.before, flip.after)],
                "shift": flip.shift and _shift(flip.shift),
                "findings": finding_documents(found.get(flip.subject.where, ())) if found else [],
            }
            for flip in comparison.flips
        ],
        "clusters": [
            {
                "change": group.change,
                "kind": group.symptom,
                "cause": group.cause,
                "first_diff": group.first_diff,
                "cases": [flip.case for flip in group.flips],
                "traits": review.traits(group) if n < _ATTRIBUTED_CLUSTERS else None,
                "attribution": asdict(review.attribution(*group.flips)) if n < _ATTRIBUTED_CLUSTERS else None,
            }
            for n, group in enumerate(review.clusters)
        ],
        "mended": [{"issue": m.issue.issue, "cases": m.cases, "since": m.since} for m in review.fixed_issues],
        "numbers": _numbers(review.numbers) if comparison.numbers.shifts else None,
        "effects": [
            {
                "first_diff": view.effect.stage,
                "sentence": view.title,
                "cases": list(view.effect.cases),
                "drifted": list(view.effect.drifted),
                "lines": view.effect.shared.lines if view.effect.shared else [],
            }
            for view in review.effects
        ],
        "statistics": review.kernels and kernel_comparison_document(review.kernels),
    }


def _stats(stats: Stats | None) -> Document | None:
    return None if stats is None else {**stats._asdict(), "spills": spills(stats)}


def kernel_listing_document(listing: KernelListing) -> Document:
    kernels = [
        {
            "kernel": key,
            "name": kernel.name,
            "cases": cases,
            "stats": _stats(kernel.stats or Stats()),
            "too_short": statistics.is_too_short(kernel.stats),
            "has_binary": kernel.stats is not None,
            "stats_before_retry": _stats(kernel.first_try),
        }
        for key, (kernel, cases) in listing.kernels.items()
    ]
    return {"kernels": kernels}


def kernel_comparison_document(comparison: KernelComparison) -> Document:
    return {
        "same": comparison.same,
        "code_changed": comparison.code_changed,
        "not_compared": comparison.not_compared,
        "spills_not_compared": comparison.spills_not_compared,
        "timed_launches": comparison.speeds,
        "launches_not_compared": comparison.launches_not_compared,
        "totals": {
            shift.measure: {"before": shift.before, "after": shift.after, "kernels": count}
            for shift, count in comparison.totals
        },
        "kernels": [
            {
                "kernel": pair.kernel,
                "name": pair.name,
                "change": pair.change,
                "before": _stats(pair.before and pair.before.stats),
                "after": _stats(pair.after and pair.after.stats),
                "base_kernel": pair.before and pair.before.case,
                "first_try": [_stats(side and side.first_try) for side in (pair.before, pair.after)],
                "cases": list(pair.served),
                "speed": pair.time and pair.time.speed,
                "time_percent": pair.time and pair.time.percent,
                "events": list(pair.difference.events),
                "past_limits": [excess.limit for excess in pair.excesses],
                "summary": statistics.row(pair).summary,
            }
            for pair in comparison.kernels
        ],
    }


def rated_run_document(run: Run, rates_by_suite: Mapping[str, PassRates]) -> Document:
    by_suite = {suite: rates._asdict() for suite, rates in rates_by_suite.items()}
    return {**run_document(run), "pass_rates": {**pass_rates(run.counts)._asdict(), "suites": by_suite}}


def standing_documents(failures: Sequence[Standing]) -> list[Document]:
    return [
        {
            "case": failure.result.case,
            "outcome": failure.result.outcome,
            "kind": failure.result.kind,
            "flaky": bool(failure.result.flaky),
            "known": failure.known and failure.known.issue,
            "last_passed": (then := failure.last_passed) and {"id": then.id, "stack": dict(then.stack)},
        }
        for failure in failures
    ]


def empty_comparison(new: Run | None) -> Document:
    """With nothing to compare, the fields of the contract are still there."""
    return {"base": None, "new": new and run_document(new), "changed": {}, "not_compared": 0, "flips": []}


def details_document(run: Run, result: Result, details: ResultDetails) -> Document:
    return {
        "log": details.log,
        "elements": details.elements,
        "kernels": [{"kernel": a.kernel, "stage": a.stage, "hash": hex_digest(a.hash)} for a in details.kernels],
        "repro": repro_commands(run, result),
    }
