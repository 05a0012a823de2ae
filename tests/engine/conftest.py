import pytest

from nearkin import _native


@pytest.fixture(params=_native.simd_levels())
def simd(request):
    """Runs a test at each level that this CPU has."""
    before = _native.simd_level()
    _native.use_simd(request.param)
    yield request.param
    _native.use_simd(before)
