"""Which of a table's columns make the vector. The first rows choose, and the rest must agree."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from nearkin.errors import Invalid
from nearkin.formats.rows import Places, listed, quoted
from nearkin.formats.tables.candidates import (
    KEY_NAME,
    PLAIN_VECTOR_NAME,
    PLAINLY_A_VECTOR,
    Kind,
    VectorColumns,
    classify_columns,
    measure,
)
from nearkin.formats.tables.cells import is_bracketed
from nearkin.formats.tables.columns import Sample, filled, folded
from nearkin.formats.tables.loose_columns import (
    Columns,
    are_shuffled_axes,
    axes,
    in_order,
    is_numeric,
    labels_among,
    numbered_runs,
    select,
    selector,
)
from nearkin.formats.tables.nested import nested_fields

_FOR_TEXT_ALONE = "; for rows of text alone, first create an index with no dimension"


def vector_by_option(sample: Sample, objects: Sample, wanted: str) -> VectorColumns:
    """What vector_column names: columns, a dotted path, or an object with one list in it.

    `objects` has the columns to look inside.
    """
    inside = [
        found
        for path, field in nested_fields(objects).items()
        if f"{folded('.'.join(path))}.".startswith(f"{folded(wanted)}.")
        and (found := measure(path, field.cells)).dimension
    ]
    exact = [found for found in inside if folded(found.columns[0]) == folded(wanted)]
    if exact and wanted not in sample:
        return exact[0]
    if len(lists := [found for found in inside if found.dimension > 1]) == 1 and not any(
        map(is_bracketed, sample.get(wanted, ()))
    ):
        return lists[0]
    columns = select(sample, wanted)
    if len(columns) > 1 or is_numeric(sample[columns[0]]):
        return _loose(columns)
    return measure(columns, sample[columns[0]])


class VectorFinder:
    """Finds the vector in a table's first rows, and is then shown the other fields of every row."""

    def __init__(
        self, sample: Sample, objects: Sample, dimension: int | None, has_names: bool
    ) -> None:
        self._sample, self._dimension, self._has_names = dict(sample), dimension, has_names
        self._columns = classify_columns(sample, nested_fields(objects))
        self.found = self._find()
        if self.found.columns == ("values",) and any(map(is_bracketed, sample.get("indices", ()))):
            raise Invalid(
                "'indices' and 'values' look like sparse vectors; write them as dense or, if "
                "they are already, set vector_column=values"
            )
        if are_shuffled_axes(self.found.columns):
            raise Invalid(
                f"the axes stand in the order {listed(self.found.columns)}; put x first, or keep "
                f"this order with vector_column={self._selector(self.found)}"
            )

    def check(self, records: list[dict[str, Any]], places: Places, taken: Collection[str]) -> None:
        """Refuses a column whose numbers start late, if they would have changed the choice.

        `taken` has the columns with another role, which only a nested list can overturn.
        """
        chosen = self._columns.get(self.found.path or self.found.columns)
        if chosen and chosen.kind is Kind.NAMED:
            return
        cells = defaultdict[str, list[Any]](list)
        for record in records:
            for name, cell in record.items():
                cells[name].append(cell)
        free = {name: column for name, column in cells.items() if name not in taken}
        late = {
            path: column
            for path, column in classify_columns(free, nested_fields(cells)).items()
            if column.kind is not Kind.OTHER
            and (path not in self._columns or self._columns[path].kind is Kind.OTHER)
        }
        if not late:
            return
        self._columns |= late
        self._sample |= {path[0]: cells[path[0]] for path in late if len(path) == 1}
        with suppress(Invalid):
            if self._find() == self.found:
                return
        raise Invalid(
            f"by {places.row(len(records) - 1)}, {listed(['.'.join(path) for path in late])} has "
            "numbers, which the first rows lack. If they belong to the vector, fill them in; if "
            f"they are metadata, set vector_column={self._selector(self.found)}"
        )

    def _find(self) -> VectorColumns:
        """Chooses the vector from the first rank that has candidates.

        Lists that do not fit the index's dimension are an error, and never give way to loose
        numbers.
        """
        sample = self._sample
        numbers = [found.columns[0] for found in self._of(Kind.NUMBERS)]
        numbers = [name for name in numbers if not KEY_NAME.search(name)]
        runs, spoilt_runs = self._runs(numbers)
        # What was meant for the vector must fail as one, and not give way to another column.
        unreadable = [
            found._replace(dimension=0)
            for found in self._of(Kind.OTHER, Kind.BARE, Kind.BARE_DOUBTFUL)
            if not found.path and PLAIN_VECTOR_NAME.fullmatch(folded(found.columns[0]))
        ]
        # Text under such a name may be a model's name, beside the real vectors.
        not_text = [f for f in unreadable if str not in map(type, sample[f.columns[0]])]
        if (bare := self._of(Kind.BARE)) and self._are_axes(numbers):
            bare.append(_loose(tuple(numbers)))
        # A name inside an object outranks a list of tags, but not a column that is as long.
        if nested := self._of(Kind.NAMED_NESTED):
            least = min(PLAINLY_A_VECTOR, *(found.dimension for found in nested))
            outer = [found for found in self._of(Kind.LISTS) if not found.path] + runs
            nested += [found for found in outer if found.dimension >= least]
        for candidates in (
            self._of(Kind.NAMED),
            nested,
            not_text[:1],
            self._of(Kind.LISTS) + runs,
            (unreadable + spoilt_runs)[:1],
            bare,
        ):
            if found := self._one_of(candidates):
                return found
        is_settled = self._dimension == len(numbers) or self._are_axes(numbers)
        if numbers and (is_settled or not self._of(Kind.BARE_DOUBTFUL)):
            return self._from_loose(numbers)
        if not numbers or self._dimension:
            if found := self._one_of(self._of(Kind.BARE_DOUBTFUL)):
                return found
            raise Invalid(
                f"none of the columns {listed(list(sample))} holds vectors: a list of numbers in "
                "each row, or a number in each of several columns. If one does, name it with "
                "vector_column=NAME" + ("" if self._dimension else _FOR_TEXT_ALONE)
            )
        raise self._several([*self._of(Kind.BARE_DOUBTFUL), self._likeliest(numbers)])

    def _of(self, *kinds: Kind) -> list[VectorColumns]:
        return [column.as_list for column in self._columns.values() if column.kind in kinds]

    def _runs(self, numbers: list[str]) -> tuple[list[VectorColumns], list[VectorColumns]]:
        """The runs of numbered columns that hold numbers, and those that only partly do."""
        runs, spoilt = [], []
        for run in numbered_runs(self._sample) if self._has_names else []:
            if is_numeric([cell for name in run for cell in self._sample[name]]):
                runs.append(_loose(run))
            elif set(run).intersection(numbers):
                spoilt.append(_loose(run))
        if len(runs) == 1:  # a short run may be no more than score1, score2
            if runs[0].dimension <= len(named := axes(numbers)):
                runs.append(_loose(named))
            elif 2 * runs[0].dimension < len(numbers):
                runs.append(_loose(in_order(numbers)))
        return runs, spoilt

    def _one_of(self, candidates: list[VectorColumns]) -> VectorColumns | None:
        fitting = [found for found in candidates if self._dimension in (None, found.dimension)]
        if len(fitting) > 1:
            raise self._several(fitting)
        return next(iter(fitting or [found for found in candidates if found.is_list]), None)

    def _from_loose(self, numbers: list[str]) -> VectorColumns:
        """All the numeric columns, if the index's dimension or their names say so."""
        if self._dimension == len(numbers):
            return _loose(in_order(numbers))
        advice = f"vector_column={self._selector(self._likeliest(numbers))}"
        if self._dimension:
            raise Invalid(
                f"the file has {len(numbers)} numeric columns ({listed(numbers)}), but this index "
                f"has dimension {self._dimension}; say which make the vector with "
                "vector_column=FIRST..LAST, or which is the id with id_column=NAME"
            )
        if len(numbers) == 1:
            raise Invalid(
                f"the file has no column of vectors, and only {quoted(numbers[0])} is numeric; "
                "name the vector's column with vector_column=NAME"
            )
        if self._has_names:
            if not self._are_axes(numbers):
                raise Invalid(
                    f"nothing shows which of the numeric columns ({listed(numbers)}) make the "
                    f"vector; say which do, such as with {advice}"
                )
        elif labels := labels_among(self._sample, numbers):
            raise Invalid(
                f"of the numeric columns, {listed(labels)} hold only whole numbers and may not be "
                f"part of the vector; say which are, such as with {advice}"
            )
        return _loose(in_order(numbers))

    def _are_axes(self, numbers: list[str]) -> bool:
        """Whether the columns are a point's axes. Not if a third is there but cannot be read."""
        named = axes(name for name, cells in self._sample.items() if filled(cells))
        return bool(named) and set(named) == set(numbers)

    def _likeliest(self, numbers: list[str]) -> VectorColumns:
        labels = labels_among(self._sample, numbers)
        return _loose(axes(numbers) or tuple([n for n in numbers if n not in labels] or numbers))

    def _selector(self, found: VectorColumns) -> str:
        return found.columns[0] if found.is_list else selector(self._sample, found.columns)

    def _several(self, candidates: list[VectorColumns]) -> Invalid:
        options = " or ".join(f"vector_column={self._selector(found)}" for found in candidates[:4])
        return Invalid(
            f"the file has more than one column of vectors; choose with {options}, and leave "
            "out any column that should not become metadata with ignore=NAME"
        )


def _loose(columns: Columns) -> VectorColumns:
    return VectorColumns(columns, len(columns), False)
