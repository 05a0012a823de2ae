import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin.errors import Invalid
from nearkin.formats import FileOptions, format_for, gather, read_rows


class Reader:
    """Saves text or bytes under a name, and reads that file."""

    def __init__(self, folder):
        self.folder = folder

    def save(self, name, content=None):
        path = self.folder / name
        if content is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def __call__(self, name, content=None, dimension=None, **options):
        """Each row as (id, vector, metadata). `name` may be a folder's, a pattern, or a list."""
        given = [self.save(each, content) for each in ([name] if isinstance(name, str) else name)]
        with gather(given) as files:
            format, rows = format_for(files, options.pop("format", None)), []
            batches = list(read_rows(files, FileOptions(format, **options), dimension))
        for batch in batches:
            nothing = [None] * len(batch.vectors)
            assert batch.vectors.dtype == np.float32
            rows += zip(
                batch.ids or nothing, batch.vectors.tolist(), batch.metadata or nothing, strict=True
            )
        return rows

    def vectors(self, *file, **options):
        return [vector for _, vector, _ in self(*file, **options)]

    def refusal(self, *file, **options):
        with pytest.raises(Invalid) as caught:
            self(*file, **options)
        return str(caught.value)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def npz(save=np.savez, **arrays):
    save(file := io.BytesIO(), **arrays)
    return file.getvalue()


def parquet(columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **options)
    return file.getvalue()


def vecs(rows, dtype="<f4"):
    return b"".join(np.int32(len(row)).tobytes() + np.array(row, dtype).tobytes() for row in rows)
