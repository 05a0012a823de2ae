"""A model as a file of the store."""

from collections.abc import Mapping
from dataclasses import dataclass

from nearkin.quantize.archive import model_from
from nearkin.quantize.model import Model
from nearkin.storage.section import Section


@dataclass(frozen=True, eq=False)
class StoredModel:
    """A model with its id. Two are the same only if they are one object."""

    id: str
    model: Model


def model_key(index_id: str, model_id: str) -> str:
    return f"{index_id}-{model_id}.model"


def read_model(sections: Mapping[str, Section]) -> Model:
    return model_from({name: section.whole() for name, section in sections.items()})
