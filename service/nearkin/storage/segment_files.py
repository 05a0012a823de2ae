"""A segment on disk: a file of rows, one of vectors and one of codes. The last two are optional."""

from nearkin.storage.container import Contents
from nearkin.storage.draft import Draft
from nearkin.storage.files import Files
from nearkin.storage.model_file import StoredModel
from nearkin.storage.postings import Postings
from nearkin.storage.segment import Segment


def segment_keys(index_id: str, segment_id: str, has_vectors: bool, has_codes: bool) -> list[str]:
    kinds = ["rows"] + ["vectors"] * has_vectors + ["codes"] * has_codes
    return [f"{index_id}-{segment_id}.{kind}" for kind in kinds]


def segment_contents(index_id: str, segment_id: str, draft: Draft) -> dict[str, Contents]:
    """Each file's contents, by its key."""
    contents: list[Contents] = [draft.row_contents() | Postings.build(draft.metadata).contents()]
    if draft.vectors is not None:
        contents.append({"vectors": draft.vectors})
    if draft.model:
        contents.append(draft.code_contents())
    keys = segment_keys(index_id, segment_id, draft.vectors is not None, draft.model is not None)
    return dict(zip(keys, contents, strict=True))


def open_segment(
    files: Files, keys: list[str], dimension: int, model: StoredModel | None
) -> Segment:
    sections = {name: part for key in keys for name, part in files.open(key).items()}
    return Segment(sections, dimension, model)
