import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "tenant_docs.py"
PRINTED = """\
nearest: ['guide/keys#0', 'guide/keys#1']
next page: ['guide/keys#2', 'guide/login#0']
one for each page: ['guide/keys#0', 'guide/login#0', 'readme#0']
varied: ['guide/keys#0', 'readme#0']
unread, in recent guides: ['guide/keys#2', 'guide/login#0']
pages by tag: {'security': 2, 'admin': 1, 'intro': 1}
newest first: ['readme', 'guide/keys', 'guide/login']
made internal: 3
public: ['guide/login#0', 'readme#0']
another tenant's pages: forbidden
tenants: {'acme': 5, 'globex': 1}
once Acme has left: {'globex': 1}
"""


def test_the_documentation_search_runs(start_server):
    server = start_server(api_key="an-admin-key-for-the-example", background_worker=False)
    environment = server.environment | {"NEARKIN_URL": server.url}
    ran = subprocess.run([sys.executable, EXAMPLE], env=environment, capture_output=True, text=True)
    assert (ran.stderr, ran.stdout) == ("", PRINTED)
