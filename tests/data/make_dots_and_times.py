"""Writes dots_and_times.tar.xz: a data folder whose rows have dotted names and times with zones.

It must be written by Nearkin 0.1.0, whose postings lack their terms:

    python -m tests.data.make_dots_and_times PATH_OF_THAT_NEARKIN_COMMAND
"""

import subprocess
import sys
import tarfile
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np

from tests.filters.cases import draw_case
from tests.support.server import Server, ok

ARCHIVE = Path(__file__).with_name("dots_and_times.tar.xz")
_FILE = """id,vector,acl.secret,at
tokyo,"[1,0]",true,2024-05-01T17:00:00+09:00
chicago,"[0,1]",false,2024-05-01T09:00:00-05:00
"""


def _fill(server):
    imported = server.create(2, "imported")
    server.finish(ok(imported.post("imports?format=csv", content=_FILE), 202))

    documents, _ = draw_case(Random(0), 320, 0)
    vectors = np.random.default_rng(0).integers(1, 9, (320, 2))
    drawn = server.create(2, "drawn", auto_train=False)
    drawn.add(vectors[:300], metadata=documents[:300])
    server.finish(ok(drawn.post("compact"), 202))
    drawn.call("vectors/delete", ids=[1, 2, 3])
    drawn.add(vectors[300:], range(300, 320), documents[300:])  # these stay in the log


def main(nearkin):
    with TemporaryDirectory() as scratch:
        kept = Path(scratch) / "kept"
        with Server(Path(scratch) / "data", command=[nearkin, "serve"]) as server:
            _fill(server)
            subprocess.run([nearkin, "backup", kept], env=server.environment, check=True)
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            archive.add(kept, "data")


if __name__ == "__main__":
    main(sys.argv[1])
