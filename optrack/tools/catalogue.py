"""The tools that can be fetched by name, through the user's own pip and apt and whatever mirrors those are set to."""

import getpass
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from optrack.model.errors import InputError
from optrack.model.launches import XPU_SIM
from optrack.model.progress import Progress
from optrack.tools.stacks import fill_from_debs, write_setup

DEBS_TO_DOWNLOAD = """\
Download the .deb files of one release of Intel's driver, which its notes list, from
https://github.com/intel/compute-runtime/releases. You need intel-igc-core, intel-igc-opencl and intel-ocloc.
To run on a GPU, or if the release has no intel-ocloc, take its other .deb files too. Then run:
  optrack tools install *.deb --name NAME"""


def _run(command: Sequence[str | Path], failure: str) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise InputError(f"{done.stderr.strip()[-2000:]}\n{failure}")
    return done.stdout


@dataclass(frozen=True)
class Tool(ABC):
    title: str
    packages: tuple[str, ...]
    licence: str
    megabytes: int
    #: A command that uses it, without the --on that names it.
    use: str
    #: The other tools that it needs, which are fetched with it. It is then no stack of its own.
    needs: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def origin(self) -> str:
        return "with pip"

    @abstractmethod
    def fill(self, folder: Path, progress: Progress) -> None: ...

    def _pip(self, *options: str | Path) -> None:
        quiet = "--quiet", "--disable-pip-version-check", "--no-input"
        # Or pip would take out of this environment whatever has the same name.
        apart = "--ignore-installed", "--no-user", "--no-compile", "--only-binary=:all:"
        _run(
            [sys.executable, "-m", "pip", "install", *quiet, *apart, *options, *self.packages],
            f"pip could not fetch {' '.join(self.packages)}. On a machine with no index, get the wheels elsewhere "
            "with `pip download`, and name their folder in PIP_FIND_LINKS.",
        )


class TritonTool(Tool):
    def fill(self, folder: Path, progress: Progress) -> None:
        self._pip("--no-deps", "--target", folder)
        write_setup(folder, {"PYTHONPATH": ["."]})


class Ptxas(Tool):
    def fill(self, folder: Path, progress: Progress) -> None:
        self._pip("--no-deps", "--target", folder / "wheel")
        (folder / "wheel/nvidia/cuda_nvcc/bin/ptxas").rename(folder / "ptxas")
        (folder / "ptxas").chmod(0o755)
        next(folder.glob("wheel/*.dist-info")).rename(folder / "licence")
        shutil.rmtree(folder / "wheel")
        write_setup(folder, {"PATH": ["."]}, TRITON_PTXAS_PATH="ptxas")


class OpenclRuntime(Tool):
    def fill(self, folder: Path, progress: Progress) -> None:
        # Its libraries are a wheel's data files, which only --prefix installs.
        self._pip("--prefix", folder / "wheels")
        next(folder.rglob("libintelocl.so")).parent.rename(folder / "lib")
        shutil.rmtree(folder / "wheels")
        write_setup(folder, {"LD_LIBRARY_PATH": ["lib"]}, [folder / "lib/libintelocl.so"])


class Simulation(Tool):
    def fill(self, folder: Path, progress: Progress) -> None:
        # Without NumPy, which has to be that of the Python under test.
        self._pip("--no-deps", "--target", folder)


def download_debs(release: str, packages: Sequence[str], folder: Path) -> list[Path]:
    """With all that they depend on. apt keeps its state in the folder, and checks Debian's signatures as usual."""
    sources = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(COMPONENT)"]
    lines = _run(sources, DEBS_TO_DOWNLOAD).splitlines() if shutil.which("apt-get") else []
    mirror = next((line.split()[0] for line in lines if line.endswith("/debian/ main")), None)
    if mirror is None:
        raise InputError(f"IGC is fetched with apt from a Debian mirror, and this system has none.\n{DEBS_TO_DOWNLOAD}")
    for part in ("lists", "debs"):
        (folder / part / "partial").mkdir(parents=True)
    (folder / "sources.list").write_text(f"deb [arch=amd64] {mirror} {release} main\n", encoding="utf-8")
    # With an empty status nothing counts as installed, so every dependency comes too.
    (folder / "status").touch()
    settings = {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::Cache": folder,
        "Dir::Cache::Archives": folder / "debs",
        "Dir::State": folder,
        "Dir::State::Lists": folder / "lists",
        "Dir::State::Status": folder / "status",
        "APT::Sandbox::User": getpass.getuser(),
        "Debug::NoLocking": 1,
    }
    apt = ["apt-get", "-qq", *(f"--option={name}={value}" for name, value in settings.items())]
    failure = f"apt could not fetch {' '.join(packages)} of Debian {release}.\n{DEBS_TO_DOWNLOAD}"
    _run([*apt, "update"], failure)
    _run([*apt, "install", "--yes", "--download-only", "--no-install-recommends", *packages], failure)
    return sorted((folder / "debs").glob("*.deb"))


@dataclass(frozen=True)
class DebianIgc(Tool):
    release: str

    @property
    def origin(self) -> str:
        return f"with apt, from Debian {self.release}"

    def fill(self, folder: Path, progress: Progress) -> None:
        fill_from_debs(folder, download_debs(self.release, self.packages, folder / "apt"), progress)
        shutil.rmtree(folder / "apt")


_FOR_INTEL, _FOR_NVIDIA = "run --recompile KERNELS --arch pvc", "run --recompile KERNELS"
_DEBIAN, _NVIDIA = "MIT, and the free licences of its libraries", "NVIDIA's CUDA licence (proprietary)"
TOOLS = {
    "triton-intel": TritonTool(
        "Intel's Triton 3.3", ("triton-xpu==3.3.0b1", "setuptools"), "MIT", 650, "bisect CASE --passes --recompile RUN"
    ),
    "igc-old": DebianIgc("IGC 1.0 and ocloc", ("intel-opencl-icd",), _DEBIAN, 310, _FOR_INTEL, "bookworm"),
    "igc-new": DebianIgc(
        "IGC 2 and ocloc", ("intel-ocloc", "libigc2", "libigc2-tools"), _DEBIAN, 120, _FOR_INTEL, "forky"
    ),
    "ptxas-old": Ptxas("ptxas 12.8", ("nvidia-cuda-nvcc-cu12==12.8.61",), _NVIDIA, 30, _FOR_NVIDIA),
    "ptxas-new": Ptxas("ptxas 12.9", ("nvidia-cuda-nvcc-cu12==12.9.86",), _NVIDIA, 35, _FOR_NVIDIA),
    "opencl-cpu": OpenclRuntime(
        "Intel's OpenCL runtime for CPUs",
        ("intel-opencl-rt==2026.2.1", "intel-cmplr-lib-rt==2026.2.1"),
        "Intel's End User License Agreement for Developer Tools (proprietary)",
        810,
        "run --replay LAUNCHES --device opencl",
    ),
    XPU_SIM: Simulation(
        "PyOpenCL, for the simulated XPU",
        ("pyopencl", "pytools", "platformdirs", "siphash24", "typing-extensions"),
        "MIT, and the free licences of its libraries",
        10,
        f"run --device {XPU_SIM}",
        needs=("triton-intel", "opencl-cpu", "igc-new"),
    ),
}
