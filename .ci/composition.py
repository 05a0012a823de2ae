"""docker/compose.yaml as Compose resolves it, which takes no Docker engine."""

import json
import os
import subprocess
from pathlib import Path

FILE = Path(__file__).parents[1] / "docker" / "compose.yaml"
SECRETS = {"POSTGRES_PASSWORD": "p@ss:w/rd?#%41 &+", "NEARKIN_API_KEY": os.urandom(16).hex()}


def resolve(variables):
    """Sees only `variables`: neither this process's environment nor a developer's .env file."""
    command = ["docker-compose", "--env-file", os.devnull, "-f", FILE, "config", "--format", "json"]
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def services():
    resolved = resolve(SECRETS)
    assert resolved.returncode == 0, resolved.stderr
    return json.loads(resolved.stdout)["services"]
