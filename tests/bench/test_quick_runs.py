"""Each benchmark runs to its end on tiny data, and each of its tables has a place in the docs."""

import os
import re
import shutil
from unittest import mock

import pytest

from nearkin import _native
from tests.bench.running import run_quickly
from tests.support.postgres import find_programs
from tests.support.programs import require

with mock.patch.dict(os.environ):  # importing the benchmarks chooses BLAS's kernels
    from bench.__main__ import BENCHMARKS

# Chroma is not among the tests' requirements, and tests/shards has the run that needs Ray.
NOT_HERE = {"chroma", "shards"}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    require(shutil.which("wrk"), "wrk")
    return tmp_path_factory.mktemp("sets")


@pytest.mark.parametrize("name", [name for name in BENCHMARKS if name not in NOT_HERE])
def test_a_benchmark_prints_its_figures(name, cache):
    if name == "avx2" and "avx2" not in _native.simd_levels():
        pytest.skip("this processor has no AVX2")
    if name == "traffic":
        require(find_programs(), "Postgres")
        require(shutil.which("redis-server"), "Redis")
    printed = run_quickly(cache, name, "--stores", cache / "stores")
    assert re.search(r"^\| --- .*\n\|.*\d", printed, re.MULTILINE), printed
    assert not re.search(r"\b(nan|inf)\b", printed), printed
