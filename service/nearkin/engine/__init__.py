"""The engine: everything that can be done to a store, with arrays and plain values.

It knows no HTTP. The routes, `nearkin.open`, the benchmarks and the tests all call it.
"""

from nearkin.engine.columns import Columns, Hits, Page
from nearkin.engine.engine import Engine
from nearkin.engine.index import Batch, Index
from nearkin.engine.query import Query

__all__ = ["Batch", "Columns", "Engine", "Hits", "Index", "Page", "Query"]
