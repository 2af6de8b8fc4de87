"""Programs that tests run and pip cannot install. `make tools` puts them in .tools/bin."""

import os
import shutil
from pathlib import Path

import pytest

_SEARCHED = os.pathsep.join([str(Path(__file__).parents[2] / ".tools/bin"), os.environ.get("PATH", ""), "/usr/sbin"])


def tool(name, remedy="run `make tools`"):
    """The program's path. Without it the test is skipped, which CI counts as a failure."""
    return shutil.which(name, path=_SEARCHED) or pytest.skip(f"{name} is not installed: {remedy}")
