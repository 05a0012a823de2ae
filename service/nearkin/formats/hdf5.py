"""HDF5, as ann-benchmarks writes it.

An HDF5 file can name other files: in a link, as a dataset's storage, as the source of a virtual
dataset, or as a filter's plugin. Only what lies in the file itself is ever opened.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import h5py
from h5py import h5d, h5z

from nearkin.arrays import Metric, chunks
from nearkin.errors import Invalid
from nearkin.formats.matrices import check_matrix
from nearkin.formats.rows import (
    ROW_BYTES,
    Batch,
    Layout,
    Places,
    Rows,
    Source,
    batch_rows,
    finite_floats,
    listed,
    quoted,
)
from nearkin.formats.tables.cells import to_id
from nearkin.formats.tables.columns import ID_NAMES

_METRICS: dict[str, Metric] = {
    "angular": "cosine",
    "cosine": "cosine",
    "euclidean": "l2",
    "l2": "l2",
    "dot": "dot",
    "ip": "dot",
}
_BUILT_IN_FILTERS = {
    h5z.FILTER_DEFLATE,
    h5z.FILTER_SHUFFLE,
    h5z.FILTER_FLETCHER32,
    h5z.FILTER_SZIP,
    h5z.FILTER_NBIT,
    h5z.FILTER_SCALEOFFSET,
    h5z.FILTER_LZF,
}
_BAND_BYTES = 2**28


@contextmanager
def open_rows(source: Source) -> Iterator[Rows]:
    with source.file.open() as stream, h5py.File(stream, "r") as file:
        name, id_name = source.options.vector_column or _choose(file), source.options.id_column
        vectors = _dataset(file, name, source)
        check_matrix(vectors.dtype, vectors.shape or (), f"the dataset {quoted(name)}")
        if id_name is None:
            id_name = next((key for key in file if key.lower() in ID_NAMES), None)
        ids = _dataset(file, id_name, source) if id_name else None
        fits = ids is None or ids.shape == vectors.shape[:1]
        if not fits and source.options.vector_column and not source.options.id_column:
            ids, id_name = None, None  # they belong to another dataset
        elif ids is not None and not fits:
            raise Invalid(
                f"the dataset {quoted(id_name)} has the shape {ids.shape}, which is not an id for "
                f"each of {len(vectors)} rows; to number the rows, leave id_column= empty"
            )
        distance = file.attrs.get("distance")
        metric = _METRICS.get(distance.decode() if isinstance(distance, bytes) else str(distance))
        layout = Layout(vectors.shape[1], id_name or None, name, metric)
        yield Rows(layout, _batches(vectors, ids, layout))


def _choose(file: h5py.File) -> str:
    names = [name for name in file if name.lower() not in ID_NAMES]
    if "train" in names or len(names) == 1:
        return "train" if "train" in names else str(names[0])
    raise Invalid(
        f"the file has no dataset named 'train'; it holds {listed(names) or 'nothing'}. Say which "
        "has the vectors with vector_column=NAME"
    )


def _dataset(file: h5py.File, path: str, source: Source) -> h5py.Dataset:
    found, outside = file, f"{quoted(path)} is not stored in the file itself"
    for name in path.strip("/").split("/"):
        names = list(found) if isinstance(found, h5py.Group) else []
        if name not in names:
            raise Invalid(f"the file has no dataset {quoted(path)}; it holds {listed(names)}")
        if not isinstance(found.get(name, getlink=True), h5py.HardLink):
            raise Invalid(f"{outside}: it is a link, and links are not followed")
        found = found[name]
    if not isinstance(found, h5py.Dataset):
        raise Invalid(
            f"{quoted(path)} is a group, of {listed(list(found))}; say which dataset has the "
            "vectors with vector_column=GROUP/NAME"
        )
    # Before the shape is asked for, which opens a virtual dataset's sources.
    storage = found.id.get_create_plist()
    if storage.get_layout() == h5d.VIRTUAL or storage.get_external_count():
        raise Invalid(f"{outside}: it refers to other files, which are not read")
    if {storage.get_filter(n)[0] for n in range(storage.get_nfilters())} - _BUILT_IN_FILTERS:
        raise Invalid(f"{quoted(path)} is compressed by a plugin; save it with gzip or lzf")
    values = max(found.size or 0, math.prod(found.chunks or ()))
    source.check_expansion(values * found.dtype.itemsize + ROW_BYTES * (found.shape or (0,))[0])
    return found


def _batches(vectors: h5py.Dataset, ids: h5py.Dataset | None, layout: Layout) -> Iterator[Batch]:
    """Reads bands of whole chunks, so that each chunk is unpacked once."""
    step, chunk_rows = batch_rows(layout.dimension), (vectors.chunks or (1,))[0]
    most_rows = max(1, _BAND_BYTES // (layout.dimension * vectors.dtype.itemsize))
    for band in chunks(len(vectors), min(-(-step // chunk_rows) * chunk_rows, most_rows)):
        values = vectors[band]
        for part in chunks(len(values), step):
            rows = range(band.start, band.stop)[part]
            places, texts = Places("row {} of the .hdf5 file", rows), None
            if ids is not None:
                cells = enumerate(ids[rows.start : rows.stop].tolist())
                texts = [to_id(cell, places, row, str(layout.id_column)) for row, cell in cells]
            done = rows.stop / len(vectors)
            yield Batch(finite_floats(values[part], places), texts, None, places, done)
