"""`python -m tests.fuzz TARGET SECONDS` fuzzes one target with atheris, guided by coverage.

An input that fails is saved in the current folder; pass its path as a third argument to repeat it.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["nearkin"]):
    from nearkin.formats import delimited, matrices, records  # noqa: F401 (else loaded later)
    from tests.fuzz.targets import TARGETS

check, seeds = TARGETS[sys.argv[1]]
with tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(seeds):
        Path(corpus, str(number)).write_bytes(seed)
    flags = [f"-max_total_time={sys.argv[2]}", "-max_len=1024", "-timeout=20", "-verbosity=0"]
    atheris.Setup([sys.argv[0], *flags, "-print_final_stats=1", *(sys.argv[3:] or [corpus])], check)
    atheris.Fuzz()
