"""The types that openapi-typescript makes of the schema, by default, and the example on them."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support.server import Server

ROOT = Path(__file__).parent.parent
STRICT = ["--strict", "--module", "nodenext", "--target", "es2022", "--skipLibCheck"]


def test_the_example_compiles_strictly_and_runs(node_project, tmp_path):
    shutil.copy(ROOT / "examples" / "search.ts", node_project)
    programs = node_project / "node_modules" / ".bin"
    with Server(tmp_path / "data", api_key=(key := "the-admin-key")) as server:
        settings = {"NEARKIN_URL": server.url, "NEARKIN_API_KEY": key, "REDOCLY_TELEMETRY": "off"}

        def run(*command):
            env = os.environ | settings
            ended = subprocess.run(
                command, cwd=node_project, env=env, capture_output=True, text=True
            )
            assert ended.returncode == 0, ended.stdout + ended.stderr
            return ended.stdout

        (node_project / "openapi.json").write_bytes(server.http.get("/openapi.json").content)
        run(programs / "openapi-typescript", "openapi.json", "-o", "nearkin.d.ts")
        assert "Record<string, never>" not in schemas_in(node_project / "nearkin.d.ts")
        run(programs / "tsc", *STRICT, "search.ts", "requests.ts")
        assert run("node", "search.js") == "jim 1900\nemma 1815\ncompact succeeded\n"


def schemas_in(types):
    """Without the two empty sections that the generator always writes."""
    lines = types.read_text().splitlines()
    return "\n".join(line for line in lines if not line.startswith("export type"))
