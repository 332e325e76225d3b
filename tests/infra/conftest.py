import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

TOOLS = Path(os.environ.get("LAKEFALL_TOOLS") or Path(__file__).parents[2] / ".tools")


@pytest.fixture(scope="session")
def tool():
    """Finds a program that `.ci/azure-tools` installs, or skips the test."""

    def find(name, program):
        path = TOOLS / name / "bin" / program
        if not path.exists():
            pytest.skip(f"{name} is not in {TOOLS}: run .ci/azure-tools, or set LAKEFALL_TOOLS")
        return path

    return find


@pytest.fixture(scope="session")
def offline():
    """The start of a command line that runs a program with no network."""
    prefix = ["unshare", "--net"] + ["--map-root-user"] * (os.geteuid() != 0)
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("`unshare --net` cannot take a program off the network here")
    return prefix


@pytest.fixture(scope="session")
def bicep_env(tool):
    """The environment in which `bicep` starts, as conda would set it."""
    prefix = tool("bicep", "bicep").parents[1]
    return os.environ | {
        "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "CONDA_PREFIX": str(prefix),
        "DOTNET_ROOT": str(prefix / "lib/dotnet"),
    }


@pytest.fixture(scope="session")
def bicep(bicep_env):
    def build(file):
        command = ["bicep", "build", file, "--stdout", "--no-restore"]
        return subprocess.run(command, env=bicep_env, capture_output=True, text=True)

    return build


@pytest.fixture(scope="session")
def triggers():
    """Each function's trigger, as the Functions host is told of it."""
    from tests.azure.host import FUNCTIONS

    return {name: json.loads(each.get_raw_bindings()[0]) for name, each in FUNCTIONS.items()}
