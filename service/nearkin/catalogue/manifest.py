"""Which files the catalogue refers to."""

from sqlalchemy import Connection, func, select

from nearkin.catalogue import tables
from nearkin.storage.model_file import model_key
from nearkin.storage.segment_files import segment_keys


def index_files(connection: Connection, index_id: str) -> list[str]:
    keys = sample_keys(connection, index_id)
    for model_id in connection.scalars(select(tables.models.c.id).filter_by(index_id=index_id)):
        keys.append(model_key(index_id, model_id))
    columns = tables.segments.c["id", "has_vectors", "model_id"]
    for row in connection.execute(select(*columns).filter_by(index_id=index_id)):
        keys += segment_keys(index_id, row.id, row.has_vectors, row.model_id is not None)
    return keys


def store_files(connection: Connection) -> list[str]:
    index_ids = connection.scalars(select(tables.indexes.c.id)).all()
    return [key for index_id in index_ids for key in index_files(connection, index_id)]


def sample_key(index_id: str, sample_id: str) -> str:
    return f"{index_id}-{sample_id}.samples"


def sample_keys(connection: Connection, index_id: str) -> list[str]:
    """The files of an index's samples, in the order of their upload."""
    ids = (
        select(tables.samples.c.id).filter_by(index_id=index_id).order_by(tables.samples.c.ordinal)
    )
    return [sample_key(index_id, sample_id) for sample_id in connection.scalars(ids)]


def count_samples(connection: Connection, index_id: str) -> int:
    total = select(func.sum(tables.samples.c.rows)).filter_by(index_id=index_id)
    return int(connection.scalar(total) or 0)
