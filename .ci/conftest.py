import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def node_project(tmp_path_factory):
    """A copy of `.ci/node`, with its packages installed."""
    folder = shutil.copytree(Path(__file__).parent / "node", tmp_path_factory.mktemp("js") / "node")
    subprocess.run(["npm", "ci"], cwd=folder, check=True)
    return folder
