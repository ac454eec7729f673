"""The first story on real tools: Intel's Triton, and a real IGC that is made to fail on what DivRemPairs produces."""

import shutil
from pathlib import Path

import pytest
from real import fetched

pytestmark = pytest.mark.tools

FAULTY = Path(__file__).parents[2] / "scripts/faulty_ocloc"


def test_one_command_goes_from_a_new_igc_to_the_pass_and_a_ticket(optrack, intel_triton, intel_kernels):
    for name in ("add", "chunk_f64"):
        shutil.copytree(next(intel_kernels.glob(f"*/{name}.json")).parent, f"kernels/{name}")
    check = ("check", "--recompile", "kernels", "--arch", "pvc", "--confirm", 1)
    assert optrack(*check, "--tool", fetched("igc-old/ocloc"), "--accept").code == 0
    night = optrack(*check, "--tool", FAULTY, "--diagnose", "--report", "report.md", "--json")
    (diagnosis,) = night.json["diagnoses"]
    (found,) = diagnosis["findings"]
    assert (night.code, diagnosis["case"].partition("@")[0]) == (1, "kernel/chunk_f64")
    assert (found["question"], found["culprit"]) == ("pass", "DivRemPairsPass")
    assert "need not contain the bug" in found["sentence"] and "+  %.decomposed = sub i32" in found["diff"]

    ticket = Path(diagnosis["ticket"]).read_text()
    lead = [
        ticket.index(part) for part in ("igc: 1.0.12504", "**Pass:** DivRemPairsPass", "**Reproducer:**", "## Steps")
    ]
    assert lead == sorted(lead)
    assert diagnosis["unanswered"] == [] and "It is in reduced/" in ticket
    assert any(Path(diagnosis["ticket"]).with_name("reduced").glob("*.spv"))
    assert night.json["flips"][0]["findings"] == optrack("flips", "--json").json["flips"][0]["findings"] == [found]
    optrack("merge", "results.db", "--db", "merged.db")
    commands = (["flips"], ["explain", "chunk_f64"], ["history", "chunk_f64"], ["report", 1, 2, "--format", "html"])
    shown = [Path("report.md").read_text(), *(optrack(*words, "--db", "merged.db").out for words in commands)]
    assert [text for text in shown if "DivRemPairsPass exposes the failure" not in text] == []

    # On another compiler, the same kind of failure may have another cause.
    optrack(*check, "--tool", FAULTY, "--stack", "igc=3.0")
    assert "DivRemPairsPass" not in optrack("flips").out
    late = optrack("diagnose", "--budget", "0.001s", "--json").json["diagnoses"][0]
    assert "Pass: The time budget ran out." in late["unanswered"] and Path(late["ticket"]).is_file()
    assert optrack("bundle", "chunk_f64", "-o", "ticket", "--json").json["good"] == 1
    assert optrack(*check, "--diagnose", "--tickets", "report.md/tickets").code == 2
