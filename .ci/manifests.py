"""The Kubernetes manifests as kustomize builds them, which takes no cluster."""

import base64
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml
from composition import FOLDER, SECRETS

KEY_FILE = {"NEARKIN_API_KEY": SECRETS["NEARKIN_API_KEY"]}


def build(layout, **secret_files):
    """Each keyword is a file of variables that the user writes: `key` stands for key.env."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "kubernetes")
        shutil.copytree(FOLDER / "kubernetes", copy, ignore=shutil.ignore_patterns("*.env"))
        for name, variables in secret_files.items():
            lines = (f"{variable}={value}\n" for variable, value in variables.items())
            (copy / layout / f"{name}.env").write_text("".join(lines))
        return subprocess.run(["kustomize", "build", copy / layout], capture_output=True, text=True)


def resources(layout, **secret_files):
    built = build(layout, key=KEY_FILE, **secret_files)
    assert built.returncode == 0, built.stderr
    return list(yaml.safe_load_all(built.stdout))


def of_kind(found, kind):
    return {each["metadata"]["name"]: each for each in found if each["kind"] == kind}


def pod_of(found, deployment):
    return of_kind(found, "Deployment")[deployment]["spec"]["template"]["spec"]


def variables_of(found, container):
    """Those that the manifests set, with the Secrets' filled in."""

    def secret(reference):
        data = of_kind(found, "Secret")[reference["name"]]["data"]
        return {name: base64.b64decode(value).decode() for name, value in data.items()}

    variables = {}
    for source in container.get("envFrom", []):
        variables |= secret(source["secretRef"])
    for entry in container["env"]:
        source = entry.get("valueFrom", {}).get("secretKeyRef")
        variables[entry["name"]] = secret(source)[source["key"]] if source else entry["value"]
    return variables
