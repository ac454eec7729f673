"""The variables by which any Python that a run starts has the simulated XPU. worker/sim reads them."""

import json
import os
import platform
import shutil
from collections.abc import Mapping
from pathlib import Path

from optrack.backends.intel_sim import properties_of
from optrack.config.settings import tools_folder
from optrack.model.errors import InputError
from optrack.model.launches import XPU_SIM

_SITE = Path(__file__).parent.parent / "worker" / "site"
INSTALL = f"optrack tools install {XPU_SIM}"


def simulation_variables(arch: str | None, env: Mapping[str, str]) -> dict[str, str]:
    from platformdirs import user_cache_path

    tools, properties = tools_folder(), properties_of(arch)
    runtime = tools / "opencl-cpu/lib/libintelocl.so"
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise InputError(f"--device {XPU_SIM} needs x86-64 Linux, as Intel's compilers do.")
    if not (runtime.exists() and (tools / XPU_SIM).is_dir()):
        raise InputError(f"The simulated XPU is not installed in {tools}. Run `{INSTALL}`.")
    # The system's own, since CXX may be under test.
    if not (compiler := shutil.which("c++")):
        raise InputError(f"--device {XPU_SIM} needs a C++ compiler: apt install g++, or dnf install gcc-c++.")
    settings = {
        "properties": properties,
        "runtime": str(runtime),
        "packages": [str(tools / XPU_SIM), str(tools / "triton-intel")],
        "compiler": compiler,
        "cache": str(user_cache_path("optrack") / XPU_SIM),
    }
    return {
        "OPTRACK_SIMULATION": json.dumps(settings),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_SITE), env.get("PYTHONPATH")])),
        # Last, so that it serves only where no other ocloc is given.
        "PATH": os.pathsep.join([env.get("PATH", os.defpath), str(tools / "igc-new")]),
        # It is the only one that the simulation can use.
        "OCL_ICD_VENDORS": str(runtime),
    }
