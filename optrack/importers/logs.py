"""Reads a text log, in which several runners may follow one another."""

import re
from typing import IO

from optrack.importers import collect_env
from optrack.importers.endings import Endings
from optrack.importers.excerpts import Excerpts
from optrack.importers.lines import STAMP, clean_lines
from optrack.importers.lit_log import LitLog
from optrack.importers.model_log import ModelLog
from optrack.importers.origin import parse_date
from optrack.importers.parsed import ParsedFile
from optrack.importers.run_test_log import RunTestLog
from optrack.importers.runners import Runner
from optrack.importers.texts import Texts
from optrack.importers.unittest_log import UnittestLog

_RUNNERS = (RunTestLog, UnittestLog, LitLog, ModelLog)
_OPENING = re.compile("|".join(runner.OPENING for runner in _RUNNERS))
#: Markdown's bullets, numbers and check boxes.
_LIST_ITEM = re.compile(r"(?:[-*]|\d{1,4}[.)]) (?:\[[ xX]\] )?|(?=`)")
_CODE_SPAN = re.compile(r"^`(?=[^`]*::)([^`]*)`(?= )")
_FIRST_STAMP = re.compile(rf"^(?:[> \[]{{0,20}}|[^\t\n]{{1,200}}\t[^\t\n]{{1,200}}\t\ufeff?)({STAMP})", re.M)


def read_log(name: str, stream: IO[str], texts: Texts, head: str = "") -> ParsedFile:
    stamp = _FIRST_STAMP.search(head)
    report = ParsedFile(name, is_log=True, started=parse_date(stamp[1]) if stamp else None)
    excerpts = Excerpts(report, texts)
    runners: list[Runner] = [runner(report, texts) for runner in _RUNNERS]
    active, endings = runners[0], Endings(report, texts)
    in_fence, versions = False, collect_env.CollectEnv(report)
    for line in map(str.rstrip, clean_lines(stream)):
        text = line.lstrip()
        endings.add_output(text, active)
        if versions.lines_left or (text.startswith(collect_env.OPENING) and not active.quoting):
            versions.add(text)
        if "::" in text or "] node down: " in text or ".py -" in text or _OPENING.match(text):
            if "::" in text and (item := _LIST_ITEM.match(text)):
                text = _CODE_SPAN.sub(r"\1", text[item.end() :], count=1).strip("`")
            claimant: Runner | None = active
            if not active.claim(text):
                others = () if active.quoting else runners
                if claimant := next((other for other in others if other is not active and other.claim(text)), None):
                    active.settle(went_on=False)
            if claimant:
                active = claimant
                is_totals = active.TOTALS.match(text) is not None
                endings.note_progress(is_totals)
                excerpts.restart(active.summary, in_fence or is_totals or active.summarizing)
                active.summary = None
                continue
        elif text.startswith("```"):
            excerpts.note_fence(in_fence)
            active.note_pasted()
            in_fence ^= text.count("```") % 2 == 1
            continue
        if not (active.started or active.section or active.digressing):
            excerpts.add(line)
        active.add_output(line)
    active.note_pasted()
    for runner in runners:
        runner.close()
    excerpts.close()
    endings.close()
    return report
