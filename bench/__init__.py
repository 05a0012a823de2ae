"""The benchmarks."""

import os

from nearkin import _native

# The OpenBLAS in FAISS's wheel takes newer processors for very old ones, and runs several times
# slower than it can. This must come before any BLAS is loaded.
if core := {"avx512": "SkylakeX", "avx2": "Haswell"}.get(_native.simd_levels()[0]):
    os.environ["OPENBLAS_CORETYPE"] = core
    os.environ.pop("OPENBLAS_L2_SIZE", None)
