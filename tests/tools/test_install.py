"""`optrack tools`, on packages that dpkg-deb or the test has made, and on Debian's real ones."""

import gzip
import io
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from real import fetched, tool, write

from optrack.config import settings
from optrack.model.errors import InputError
from optrack.tools import debs
from optrack.tools.catalogue import TOOLS


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("OPTRACK_TOOLS", str(tmp_path / "it's $my tools"))
    return tmp_path / "it's $my tools"


def tar(entries):
    """A value is a file's bytes, or a kind of entry with what it links to."""
    with io.BytesIO() as buffer:
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for name, value in entries:
                entry = tarfile.TarInfo(name)
                if isinstance(value, bytes):
                    entry.size, entry.mode = len(value), 0o4755
                else:
                    entry.type, entry.linkname = value
                archive.addfile(entry, io.BytesIO(value) if isinstance(value, bytes) else None)
        return gzip.compress(buffer.getvalue())


def deb(*entries, version="1"):
    control = tar([("./control", f"Package: made\nVersion: {version}\n".encode())])
    content = b"!<arch>\n"
    for name, data in (("debian-binary", b"2.0\n"), ("control.tar.gz", control), ("data.tar.gz", tar(entries))):
        content += f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n".encode() + data + b"\n" * (len(data) % 2)
    path = Path(f"made_{version}.deb")
    path.write_bytes(content)
    return path


def link(target):
    return tarfile.SYMTYPE, target


def test_an_absolute_link_leads_to_the_packages_own_file(tmp_path):
    package = deb(
        ("./usr/local/lib/libigc.so.2.27.10+1", b"own"),
        ("./lib", link("usr/local/lib")),
        ("./lib/libigc.so.2", link("/usr/local/lib/libigc.so.2.27.10+1")),
        ("./usr/bin/up", link("/../../usr/local/lib/libigc.so.2")),
    )
    debs.unpack([package], tmp_path / "root")
    moved = (tmp_path / "root").rename(tmp_path / "moved")
    assert (moved / "usr/local/lib/libigc.so.2").read_bytes() == (moved / "usr/bin/up").read_bytes() == b"own"
    assert not (moved / "usr/bin/up").stat().st_mode & 0o4000


@pytest.mark.parametrize(
    "entries",
    [
        [("../../../../victim", b"x")],
        [("out", link("../../../..")), ("out/victim", b"x")],
        [("hard", (tarfile.LNKTYPE, "../../../../victim")), ("hard", b"x")],
        [("pipe", (tarfile.FIFOTYPE, ""))],
    ],
    ids=["path", "link", "hard link", "pipe"],
)
def test_a_package_cannot_reach_outside_its_stack(optrack, home, entries):
    victim = write("victim", "mine")
    reply = optrack("tools", "install", deb(*entries), "--name", "bad")
    assert reply.code == 2 and "made_1.deb is not safe to unpack" in reply.err
    assert victim.read_text() == "mine" and list(home.iterdir()) == []


@pytest.mark.parametrize(
    "entries",
    [
        [("n" * 300, b"")],
        [("a", link("b")), ("b", link("a")), ("a/file", b"")],
        [("a", b""), ("a/file", b"")],
        [("hard", (tarfile.LNKTYPE, "absent"))],
    ],
    ids=["long name", "loop", "file as folder", "link to nothing"],
)
def test_files_that_cannot_be_made_are_the_packages_fault(optrack, home, entries):
    reply = optrack("tools", "install", deb(*entries), "--name", "bad")
    assert reply.code == 2 and "Cannot unpack made_1.deb" in reply.err and list(home.iterdir()) == []


def test_an_absolute_path_or_link_stays_inside(tmp_path):
    victim = write("victim", "mine")
    debs.unpack([deb((str(victim), b"x"), ("out", link(str(tmp_path))), ("out/victim", b"y"))], tmp_path / "root")
    assert victim.read_text() == "mine" and Path(f"{tmp_path}/root{victim}").read_text() == "y"


@pytest.mark.parametrize("limit, value", [("MAX_BYTES", 1 << 20), ("MAX_FILES", 1)])
def test_a_package_past_a_limit_is_refused(optrack, monkeypatch, limit, value):
    monkeypatch.setattr(debs, limit, value)
    reply = optrack("tools", "install", deb(("a", bytes(2 << 20)), ("b", b"")), "--name", "big")
    assert reply.code == 2 and "it unpacks to more than" in reply.err


def test_a_cut_or_damaged_download_is_refused_or_gives_the_same_files(tmp_path):
    whole = deb(("file", b"content")).read_bytes()
    cut = [whole[:length] for length in range(0, len(whole) - 1, 3)]
    damaged = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in range(len(whole))]
    for number, content in enumerate([*cut, *damaged]):
        Path("it.deb").write_bytes(content)
        try:
            debs.unpack([Path("it.deb")], tmp_path / str(number))
        except InputError as error:
            assert "Cannot unpack it.deb" in str(error)
        else:
            assert content not in cut and (tmp_path / str(number) / "file").read_bytes() == b"content"


@pytest.mark.parametrize(
    "words, said",
    [
        ("igc-nwe", "Did you mean igc-new"),
        ("made_1.deb", "--name igc-2.27"),
        ("gone.deb --name a", "gone.deb is not a file"),
        ("made_1.deb --name ../a", "cannot be named"),
        ("made_1.deb --name igc-new", "Choose another"),
        ("made_1.deb made_2.deb --name a", "made is given as both 1 and 2"),
        ("made_1.deb --name a", "There is no IGC, ocloc or GPU driver of Intel's in made"),
        ("made_2.deb --name a", "libigc.so.2 cannot be loaded on this machine"),
        ("page.deb --name a", "not a Debian package"),
        ("made_1.deb --name taken", "is there already"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(optrack, home, words, said):
    deb(("file", b"")), deb(("usr/local/lib/libigc.so.2", b"text"), version="2"), write("page.deb", "<html>")
    kept = write(home / "taken/file", "")
    reply = optrack("tools", "install", *words.split())
    assert reply.code == 2 and said in reply.err
    assert sorted(home.rglob("*")) == [kept.parent, kept]


@pytest.mark.parametrize("apt", [None, "#!/bin/sh\necho http://localhost/ubuntu/ main\n"], ids=["no apt", "Ubuntu"])
def test_without_a_debian_mirror_it_says_which_files_to_download(optrack, monkeypatch, tmp_path, home, apt):
    monkeypatch.setenv("PATH", str(write("bin/apt-get", apt).parent if apt else tmp_path))
    reply = optrack("tools", "install", "igc-new")
    assert reply.code == 2 and "intel-igc-core, intel-igc-opencl and intel-ocloc" in reply.err
    assert list(home.iterdir()) == []


@pytest.mark.workers
def test_a_tool_comes_through_the_users_pip_and_is_then_a_stack(optrack, monkeypatch, tmp_path, home):
    for name, value in (("PIP_CONFIG_FILE", os.devnull), ("PIP_NO_INDEX", "1"), ("PIP_FIND_LINKS", str(tmp_path))):
        monkeypatch.setenv(name, value)
    reply = optrack("tools", "install", "ptxas-new")
    assert reply.code == 2 and "PIP_FIND_LINKS" in reply.err and list(home.iterdir()) == []

    with zipfile.ZipFile("nvidia_cuda_nvcc_cu12-12.9.86-py3-none-any.whl", "w") as wheel:
        about = "nvidia_cuda_nvcc_cu12-12.9.86.dist-info"
        wheel.writestr("nvidia/cuda_nvcc/bin/ptxas", "#!/bin/sh\necho from the wheel\n")
        wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: nvidia-cuda-nvcc-cu12\nVersion: 12.9.86\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{about}/RECORD", "")
    reply = optrack("tools", "install", "ptxas-new")
    assert reply.code == 0 and "NVIDIA's CUDA licence" in reply.err and "--on ptxas-new" in reply.out
    script = reply.out.splitlines()[-1] + '\nptxas; "$TRITON_PTXAS_PATH"'
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "from the wheel\n" * 2
    assert settings.load().stacks["ptxas-new"].tool == str(home / "ptxas-new/ptxas")
    assert "already" in optrack("tools", "install", "ptxas-new").out
    installed = {line.split()[0]: line.split()[1] for line in optrack("tools", "list").out.splitlines()[1:8]}
    assert installed == {**dict.fromkeys(TOOLS, "no"), "ptxas-new": "yes"}


def test_optrack_toml_may_name_an_installed_stack_or_take_its_name(home):
    write(home / "one/env.sh", ""), write(home / "two/env.sh", "")
    write("optrack.toml", 'default_stacks = ["one"]\n[stacks.two]\npython = "mine"\n')
    stacks = settings.load().stacks
    assert [(name, stack.setup, stack.python) for name, stack in stacks.items()] == [
        ("one", str(home / "one/env.sh"), None),
        ("two", None, "mine"),
    ]


def packed(name, compression, files, depends=""):
    """`files` has, by path in the package, a file to copy or the text of a link."""
    write(
        f"{name}/DEBIAN/control", f"Package: {name}\nVersion: 1\nArchitecture: amd64\nDepends: {depends or 'libc6'}\n"
    )
    for path, source in files.items():
        Path(name, path).parent.mkdir(parents=True, exist_ok=True)
        (os.symlink if isinstance(source, str) else shutil.copy)(source, Path(name, path))
    command = [tool("dpkg-deb"), f"-Z{compression}", "-z1", "--build", name]
    subprocess.run(command, check=True, capture_output=True)
    return f"{name}.deb"


@pytest.mark.tools
def test_a_release_laid_out_as_intels_is_swapped_in_by_its_stack(optrack, home, intel_kernels):
    """Intel puts IGC in /usr/local/lib, numbers ocloc's name, and compresses with gzip and zstd."""
    root = fetched("igc-old") / "root"
    real = {name: next(root.rglob(name)).resolve() for name in ("libigc.so.1", "libocloc.so", "ocloc", "libigdrcl.so")}
    others = "libigdfcl.so.1", "libopencl-clang.so.14", "libLLVMSPIRVLib.so.14", "libigdgmm.so.12"
    core = {"usr/local/lib/libigc.so.1.0.777": real["libigc.so.1"]}
    core["usr/local/lib/libigc.so.1"] = "/usr/local/lib/libigc.so.1.0.777"
    runtime = {
        "usr/bin/ocloc-22.43.1": real["ocloc"],
        "usr/lib/x86_64-linux-gnu/libocloc.so": real["libocloc.so"],
        "usr/lib/x86_64-linux-gnu/intel-opencl/libigdrcl.so": real["libigdrcl.so"],
    }
    packages = [
        packed("intel-igc-core", "gzip", core),
        packed("intel-igc-opencl", "xz", {f"usr/local/lib/{name}": next(root.rglob(name)) for name in others}),
        packed("intel-ocloc", "zstd", runtime, depends="intel-igc-core (= 1), intel-absent (>= 2) | other"),
    ]
    reply = optrack("tools", "install", *packages, "--name", "igc-777")
    assert reply.code == 0 and "loads IGC 1.0.777." in reply.err, reply.err
    assert reply.err.count("was not given") == 1 and "intel-ocloc needs intel-absent" in reply.err
    assert "intel-igc-core 1, intel-igc-opencl 1, intel-ocloc 1" in optrack("tools", "list").out
    assert Path((home / "igc-777/icd/0.icd").read_text().strip()).is_file()

    assert optrack("run", "add", "--recompile", intel_kernels, "--arch", "dg2", "--on", "igc-777").code == 0
    assert optrack("show", "--json").json["run"]["stack"]["igc"] == "1.0.777"
    # This is how a GPU's driver opens it.
    script = 'source "$0"; LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD=libigc.so.1 /bin/true'
    loaded = subprocess.run(["bash", "-c", script, home / "igc-777/env.sh"], capture_output=True, text=True).stdout
    assert f"libigc.so.1 => {home}/igc-777/root/usr/local/lib/libigc.so.1 " in loaded


#: IGC 1.0.12504 crashes on a device assert, and later ones do not.
ASSERTING = """
    import triton, triton.language as tl
    from sample_kernels import compile_kernel

    @triton.jit
    def checked(x, out, n, BLOCK: tl.constexpr):
        at = tl.load(x + tl.arange(0, BLOCK))
        tl.device_assert(at < n, "out of range")
        tl.store(out + at, at)

    compile_kernel(checked, "*i32 *i32", 64, debug=True)
"""


@pytest.mark.tools
def test_debians_packages_become_a_stack_that_a_bisection_searches(optrack, home, intel_triton):
    packages = sorted(fetched("igc-packages").glob("debs/*.deb"))
    reply = optrack("tools", "install", *packages, "--name", "igc-2")
    assert reply.code == 0 and "its own C library" in reply.err and "warning" not in reply.err, reply.err
    assert "LD_LIBRARY_PATH" not in (home / "igc-2/env.sh").read_text()
    (home / "igc-1").symlink_to(fetched("igc-old"))
    (home / "igc-2-again").symlink_to(home / "igc-2")
    env = {**os.environ, "TRITON_CACHE_DIR": os.path.abspath("kernels"), "TRITON_DEBUG": "1"}
    subprocess.run([sys.executable, write("asserting.py", ASSERTING)], env=env, check=True)
    asked = "--recompile", "./kernels", "--arch", "pvc", "--repeat", 1, "--json"
    assert optrack("bisect", "checked", *asked, "--stacks", "igc-1,igc-2,igc-2-again").json["culprit"] == "igc-2"

    without_igc = [package for package in packages if not package.name.startswith("libigc2_")]
    reply = optrack("tools", "install", *without_igc, "--name", "half")
    assert reply.code == 2 and "This ocloc loads no IGC" in reply.err
