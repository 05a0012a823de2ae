"""`nearkin`, in which each chunk of a search is counted and can be held up.

Its first argument is a folder. A chunk adds a byte to `started`, and waits while `shut` exists.
"""

import runpy
import sys
import time
from pathlib import Path

from nearkin.search.executor import Executor


class Gated:
    def __init__(self, searcher, folder):
        self.searcher, self.folder = searcher, folder

    def narrowed(self, selected):
        return Gated(self.searcher.narrowed(selected), self.folder)

    def search(self, *arguments):
        with (self.folder / "started").open("ab") as started:
            started.write(b".")
        while (self.folder / "shut").exists():
            time.sleep(0.01)
        return self.searcher.search(*arguments)


if __name__ == "__main__":
    folder, searcher = Path(sys.argv.pop(1)), Executor.searcher
    Executor.searcher = lambda *arguments: Gated(searcher(*arguments), folder)
    runpy.run_module("nearkin", run_name="__main__")
