"""Locally optimized product quantization (Kalantidis and Avrithis 2014).

Each list has a parametric rotation and codebooks of its own, so a query makes one set of tables
per list that it probes. A thin list, or one whose held-out rows do not gain, uses the shared ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin import _native
from nearkin.arrays import Flags, Floats, Positions, squared_lengths
from nearkin.quantize.books import Book
from nearkin.quantize.kmeans import assign, train_codebooks
from nearkin.quantize.methods.opq import Optimized
from nearkin.quantize.quantizer import Lesson, Losses, Quantizer, Rows, Wish
from nearkin.quantize.rotation import Spectrum, allocate_axes, multiply


@dataclass(frozen=True)
class Local(Quantizer):
    turns: Floats  # [local book][column][axis]
    local_codebooks: Floats  # [local book][entry][column]
    book_of_list: Positions  # 0 is the shared book, and the local ones follow

    name = "lopq"
    rotations = ("parametric",)
    rows_per_list = 3072

    @classmethod
    def refusal(cls, wish: Wish) -> str | None:
        if wish.partition == "none":
            return "lopq fits a rotation to each list, and partition none has only one; use opq"
        return None

    @classmethod
    def train(cls, lesson: Lesson) -> tuple[Self, Losses]:
        shared = Optimized.train_without_gains(replace(lesson, progress=lambda _: None))[0]
        dimension, bounds = len(shared.rotation), shared.bounds
        shared_book = Book(shared.codebooks, bounds, np.eye(bounds[-1], dimension, dtype="f4"))
        # This also keeps the model smaller than the rows that it was trained on.
        fewest = max(4 * 2**lesson.bits, 2 * dimension)
        sizes = np.bincount(lesson.rows.lists, minlength=lesson.lists)
        books, book_of_list = list[Book](), np.zeros(lesson.lists, np.uint32)
        for number in np.flatnonzero(sizes >= fewest):
            rows, judges = (
                multiply(some.residuals[some.lists == number], shared.rotation)
                for some in (lesson.rows, lesson.held_out)
            )
            book = _train_book(rows, bounds, lesson)
            if _error(book, judges) <= _error(shared_book, judges):
                books.append(book)
                book_of_list[number] = len(books)
            lesson.progress(number / lesson.lists)
        turns = np.array([book.turn for book in books], np.float32)
        codebooks = np.array([book.codebooks for book in books], np.float32)
        return cls(shared.rotation, bounds, shared.codebooks, turns, codebooks, book_of_list), []

    @property
    def coded_axes(self) -> int:
        return len(self.rotation)

    def encode(self, rotated: Rows) -> Positions:
        codes = super().encode(rotated)
        for here, turn, codebooks in self._local_rows(rotated.lists):
            codes[here] = assign(multiply(rotated.residuals[here], turn.T), codebooks, self.bounds)
        return codes

    def decode(self, codes: Positions, lists: Positions) -> Floats:
        rebuilt = super().decode(codes, lists)
        for here, turn, codebooks in self._local_rows(lists):
            rebuilt[here] = multiply(_native.reconstruct(codebooks, codes[here], self.bounds), turn)
        return rebuilt

    def books(self) -> list[Book]:
        pairs = zip(self.local_codebooks, self.turns, strict=True)
        return super().books() + [Book(codebooks, self.bounds, turn) for codebooks, turn in pairs]

    def book_numbers(self, lists: Positions) -> Positions:
        return self.book_of_list[lists]

    def _local_rows(self, lists: Positions) -> Iterator[tuple[Flags, Floats, Floats]]:
        numbers = self.book_numbers(lists)
        for number in np.unique(numbers[numbers > 0]):
            yield numbers == number, self.turns[number - 1], self.local_codebooks[number - 1]


def _train_book(rows: Floats, bounds: list[int], lesson: Lesson) -> Book:
    spectrum = Spectrum.of(rows)
    level = spectrum.water_level(lesson.subquantizers * lesson.bits)
    order = allocate_axes(np.maximum(spectrum.variances[: bounds[-1]], level), bounds, lesson.bits)
    turn = np.ascontiguousarray(spectrum.axes[:, order].T, np.float32)
    codebooks = train_codebooks(multiply(rows, turn.T), bounds, lesson.bits, lesson.rng)
    return Book(codebooks, bounds, turn)


def _error(book: Book, rows: Floats) -> float:
    assert book.turn is not None
    codes = assign(multiply(rows, book.turn.T), book.codebooks, book.bounds)
    rebuilt = multiply(_native.reconstruct(book.codebooks, codes, book.bounds), book.turn)
    return float(squared_lengths(rows - rebuilt).sum())


METHOD = Local
