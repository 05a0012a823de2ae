from tests.engine.conftest import simd

__all__ = ["simd"]
