"""The other libraries. Their indexes, and the settings that reach each recall, are kept on disk.

Each has a module here with four functions: `recipes`, `construct`, `save` and `load`.
"""

import importlib
import json
import time
import zlib
from functools import partial
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_limits

from bench.contenders.base import Contender, Recipe, built_once, cached_path
from bench.sets import DataSet
from bench.tuning import TARGETS, Setting, best_settings
from nearkin import _native

# Each library's package. Its name in lower case is the module's, and the command line's.
_PACKAGES = {
    "SymphonyQG": "rabitqlib",
    "LoRANN": "lorann",
    "FAISS": "faiss-cpu",
    "ScaNN": "scann",
    "hnswlib": "hnswlib",
}
PEERS = {library.lower(): library for library in _PACKAGES}


def release(name: str) -> str:
    package = _PACKAGES[PEERS[name]]
    return f"{package} {version(package)}"


def _name_of(recipe: Recipe) -> str:
    return ", ".join(f"{parameter}={value}" for parameter, value in recipe.items())


class Peer:
    """One library on one set. An index is built or loaded only when it is first needed."""

    def __init__(self, name: str, data: DataSet) -> None:
        self.library, self._release, self._data = PEERS[name], release(name), data
        self._module = importlib.import_module(f"bench.contenders.{name}_peer")
        self.recipes: list[Recipe] = self._module.recipes(data)
        self._loaded: dict[str, Contender] = {}

    def construct(self, recipe: Recipe) -> object:
        """Builds an index in memory, on all cores."""
        return self._module.construct(self._data, **recipe)

    def _build(self, recipe: Recipe, folder: Path) -> float:
        started = time.process_time()
        index = self.construct(recipe)
        seconds = time.process_time() - started
        self._module.save(index, folder)
        return seconds

    def contender(self, recipe: Recipe) -> Contender:
        if (name := _name_of(recipe)) not in self._loaded:
            folder = cached_path(self._data, f"{self._release} {name}")
            seconds = built_once(folder, partial(self._build, recipe))
            size = sum(file.stat().st_size for file in folder.iterdir()) / len(self._data.rows)
            knobs = self._module.load(self._data, folder)
            self._loaded[name] = Contender(self.library, name, size, seconds, knobs)
        return self._loaded[name]

    def settings(self, k: int) -> dict[float, list[Setting]]:
        """For each target, the few settings that reach it fastest, among all the recipes."""
        recipes = {_name_of(recipe): recipe for recipe in self.recipes}
        sweep = f"{zlib.crc32(repr([*recipes, TARGETS]).encode()):08x}"
        path = cached_path(self._data, f"{self._release} k={k} {_native.simd_level()} {sweep}.json")
        if not path.exists():
            contenders = list(map(self.contender, self.recipes))
            with threadpool_limits(1):
                best = best_settings(contenders, self._data, k)
            rows = [[[s.contender.name, *s[1:]] for s in best[target]] for target in TARGETS]
            path.write_text(json.dumps(rows))
        return {
            target: [Setting(self.contender(recipes[name]), *rest) for name, *rest in rows]
            for target, rows in zip(TARGETS, json.loads(path.read_text()), strict=True)
        }
