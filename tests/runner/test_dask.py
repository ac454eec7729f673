"""A real Dask scheduler and real workers, all on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client
from real import fetched, outcomes_of, results_of, start, suite, tool, wait_until, write

from optrack.store import runs

pytestmark = pytest.mark.workers

#: Each test notes its host; `test_n[0]` takes down the hosts that have the variable MORTAL.
SUITE = """
    @pytest.mark.parametrize("n", range(12))
    def test_n(n):
        print(n, os.environ["LAB_HOST"], file=open("hosts", "a"))
        wait = time.time() + 20
        while len({line.split()[1] for line in open("hosts")}) < 2 and time.time() < wait:
            time.sleep(0.05)
        if n in DEADLY and os.environ.get("MORTAL") and len(open("hosts").readlines()) > AFTER:
            import psutil
            psutil.Process(os.getppid()).kill()
            time.sleep(600)
"""


@pytest.fixture
def lab(tmp_path):
    processes = []

    def launch(*arguments, **env):
        common = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        command = [sys.executable, "-m", "dask", *arguments, *common]
        processes.append(subprocess.Popen(command, env={**os.environ, **env}, stderr=subprocess.DEVNULL))

    def build(*hosts, protocol="tcp"):
        file = tmp_path / "scheduler.json"
        launch("scheduler", "--protocol", protocol, "--port", "0", "--scheduler-file", str(file))
        address = json.loads(wait_until(lambda: file.exists() and file.read_text()))["address"]
        for number, env in enumerate(hosts):
            launch("worker", address, "--no-nanny", "--nthreads", "1", LAB_HOST=str(number), **env)
        if len(hosts) > 1:
            with Client(address) as client:
                client.wait_for_workers(len(hosts), timeout=120)
        return "--scheduler", address

    yield build
    for process in processes:
        process.kill()
        process.wait()


def hosts_by_case():
    found = {}
    for line in Path("hosts").read_text().splitlines():
        found.setdefault(int(line.split()[0]), []).append(line.split()[1])
    return found


def test_a_host_that_dies_loses_nothing_and_another_stack_is_left_out(optrack, lab):
    scheduler = lab({"MORTAL": "1"}, {}, {"CXX": str(write("cxx", "#!/bin/sh\necho another compiler"))})
    reply = optrack("run", *suite(f"    DEADLY, AFTER = range(12), 1\n{SUITE}"), *scheduler, "--json")
    assert reply.code == 0
    assert outcomes_of(optrack) == {f"test_n[{n}]": "pass" for n in range(12)}
    assert [hosts for hosts in hosts_by_case().values() if len(hosts) > 1] == [["0", "1"]]
    assert not any("2" in hosts for hosts in hosts_by_case().values())
    warnings = reply.json["runs"][0]["warnings"]
    assert "left out: it has another stack (compiler:" in warnings[0] and "has gone" in warnings[1]


def test_a_case_that_kills_hosts_is_not_passed_round(optrack, lab):
    scheduler = lab(*[{"MORTAL": "1"}] * 3)
    assert optrack("run", *suite(f"    DEADLY, AFTER = [0], 0\n{SUITE}"), *scheduler).code == 1
    assert outcomes_of(optrack) == {f"test_n[{n}]": "pass" if n else "crash" for n in range(12)}
    assert len(hosts_by_case()[0]) == 2 and "went down" in results_of(optrack)["test_n[0]"]["message"]


@pytest.mark.tools
def test_tls_as_the_manual_sets_it_up(optrack, lab, monkeypatch):
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=lab -keyout host.key -out host.pem"
    subprocess.run([tool("openssl"), *request.split()], check=True, capture_output=True)
    arguments = suite("def test_a(): pass")
    with monkeypatch.context() as secured:
        secured.setenv("DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION", "true")
        secured.setenv("DASK_DISTRIBUTED__COMM__TLS__CA_FILE", "host.pem")
        for role in ("SCHEDULER", "WORKER", "CLIENT"):
            secured.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT", "host.pem")
            secured.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{role}__KEY", "host.key")
        scheduler = lab({}, protocol="tls")
        # Dask reads its variables once, when it is imported.
        start("run", *arguments, *scheduler).communicate()
    assert scheduler[1].startswith("tls://") and outcomes_of(optrack) == {"test_a": "pass"}
    without_certificate = optrack("run", *arguments, *scheduler)
    assert without_certificate.code == 2 and "Cannot reach the Dask scheduler" in without_certificate.err


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("127.0.0.1", "missing port"),
        ("tcp://127.0.0.1:port", "'port'"),
        ("tpc://127.0.0.1:1", "unknown address scheme"),
    ],
)
def test_a_malformed_address_gets_one_message(address, cause):
    process = start("run", *suite("def test_a(): pass"), "--scheduler", address)
    [line] = process.communicate()[0].splitlines()
    assert process.returncode == 2 and line.startswith("optrack: Cannot reach the Dask scheduler") and cause in line


def test_a_host_masks_ids_and_reports_a_bad_ending(optrack, lab):
    write("suite/conftest.py", "import atexit, os\natexit.register(os.abort)")
    arguments = suite("@pytest.mark.parametrize('password', ['hunter-one'])\ndef test_a(password): pass")
    assert optrack("run", *arguments, *lab({})).code == 1
    assert {case[:15]: outcome for case, outcome in outcomes_of(optrack).items()} == {
        "test_a[<secret:": "pass",
        "@exit": "crash",
    }


@pytest.mark.tools
def test_a_worker_says_which_architectures_a_folder_holds(optrack, lab):
    for arch in ("sm_80", "sm_90"):
        write(f"k/{arch}.ptx", f".version 8.0\n.target {arch}\n.address_size 64\n.visible .entry k()\n{{\nret;\n}}\n")
    reply = optrack("run", "--recompile", "./k", "--tool", fetched("ptxas-new/ptxas"), *lab({}), "--json")
    made = {run["stack"]["device_name"]: run["counts"]["pass"] for run in reply.json["runs"]}
    assert (reply.code, made) == (0, {"sm_80": 1, "sm_90": 1})


def test_the_imports_of_every_host_are_recorded_and_held_to(optrack, lab, db):
    hosts = [{"PYTHONPATH": str(write(f"checkout{n}/lib.py", "").parent)} for n in (0, 1)]
    arguments = (*suite(f"    import lib\n    DEADLY = ()\n{SUITE}"), *lab(*hosts), "-j", "1")
    assert optrack("run", *arguments).code == 0
    assert "lib.py" in runs.get(db, 1).options.imported and not runs.get(db, 1).warnings
    runs.update(db, 1, complete=False)
    write("checkout1/lib.py", "edited = True")
    refused = optrack("run", "--resume", 1)
    assert refused.code == 2 and "lib.py" in refused.err
    Path("hosts").unlink()
    assert "more than one version of lib.py" in optrack("run", *arguments).err
