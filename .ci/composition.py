"""The compose files as Compose resolves them, which takes no Docker engine."""

import json
import os
import subprocess
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "docker"
SECRETS = {"POSTGRES_PASSWORD": "p@ss:w/rd?#%41 &+", "NEARKIN_API_KEY": os.urandom(16).hex()}


def resolve(variables, *overlays):
    """Sees only `variables`: neither this process's environment nor a developer's .env file."""
    files = [f"--file={FOLDER / name}" for name in ("compose.yaml", *overlays)]
    command = ["docker-compose", "--env-file", os.devnull, *files, "config", "--format", "json"]
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def services(*overlays, **variables):
    resolved = resolve(SECRETS | variables, *overlays)
    assert resolved.returncode == 0, resolved.stderr
    return json.loads(resolved.stdout)["services"]
