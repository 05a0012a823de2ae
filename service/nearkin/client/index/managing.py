"""The methods that concern a whole index: its settings, files, samples, model and jobs."""

import io
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.client.answers import IndexInfo, Job, Schema
from nearkin.client.encoding import Id, to_floats
from nearkin.client.index.handle import Handle, Options, in_namespace, on_vector
from nearkin.client.modes import operation
from nearkin.client.options import FileOptions, Metadata, TrainingOptions
from nearkin.client.transport import Columns, Upload
from nearkin.client.waiting import wait_for_job, wait_for_upkeep

if TYPE_CHECKING:
    from nearkin.formats import Inputs

T = TypeVar("T")
Progress = Callable[[float], object]


class Managing(Handle):
    @operation
    async def describe(self) -> IndexInfo:
        return await self._call("describe", IndexInfo)

    @operation
    async def schema(self) -> Schema:
        """The part of `describe` that is also open to a key that is bound to a namespace."""
        return await self._call("schema", Schema)

    @operation
    async def configure(
        self,
        *,
        target_recall: float | None = None,
        auto_train: bool | None = None,
        text_fields: Sequence[str] | None = None,
        language: str | None = None,
        metadata: Metadata | None = None,
        using: str | None = None,
    ) -> IndexInfo:
        """Changes the settings that are given.

        After a change to the text's fields or language, `settle` waits until it is indexed.
        `metadata` is merged into the index's, and a field that is None is removed. `using` names
        the dense vector whose `target_recall` and `auto_train` these are.
        """
        changes = {
            "target_recall": target_recall,
            "auto_train": auto_train,
            "text_fields": text_fields,
            "language": language,
            "metadata": metadata,
            **on_vector(using),
        }
        return await self._call("configure", IndexInfo, changes)

    @operation
    async def import_file(
        self,
        path: "Inputs",
        *,
        wait: bool = True,
        progress: Progress | None = None,
        namespace: Id | None = None,
        using: str | None = None,
        **options: Unpack[FileOptions],
    ) -> Job:
        """Adds all the rows, or none, of a file, a folder, a pattern, a list of those, or a stream.

        `progress` is called with the share that has been uploaded.
        `using` names the dense vector that the file's vectors are, in an index with no dimension.
        """
        asked = {**options, **in_namespace(namespace), **on_vector(using)}
        job = await self._upload("import_file", Job, path, progress, asked)
        return await self._awaited(job, wait)

    @operation
    async def add_samples(self, vectors: ArrayLike, *, using: str | None = None) -> int:
        """Adds vectors to train on, and returns how many that dense vector now has."""
        samples = Columns(vectors=to_floats(vectors, "vectors", 2))
        return (await self._in_batches("add_samples", int, samples, on_vector(using)))[-1]

    @operation
    async def import_samples(
        self,
        path: "Inputs",
        *,
        progress: Progress | None = None,
        using: str | None = None,
        **options: Unpack[FileOptions],
    ) -> int:
        """The same as add_samples, from a file."""
        return await self._upload(
            "add_samples", int, path, progress, {**options, **on_vector(using)}
        )

    @operation
    async def delete_samples(self, *, using: str | None = None) -> None:
        await self._call("delete_samples", bytes, on_vector(using))

    @operation
    async def train(
        self, *, wait: bool = True, using: str | None = None, **options: Unpack[TrainingOptions]
    ) -> Job:
        """Trains on the samples or, if there are none, on the stored rows."""
        return await self._awaited(
            await self._call("train", Job, {**options, **on_vector(using)}), wait
        )

    @operation
    async def compare(
        self,
        candidates: Sequence[TrainingOptions] | None = None,
        *,
        wait: bool = True,
        using: str | None = None,
    ) -> Job:
        """Trains and measures each set of options, and changes nothing. See the job's result."""
        options = {} if candidates is None else {"candidates": candidates}
        return await self._awaited(
            await self._call("compare", Job, {**options, **on_vector(using)}), wait
        )

    @operation
    async def compact(self, *, wait: bool = True) -> Job:
        """Removes every deleted row from the files now."""
        return await self._awaited(await self._call("compact", Job), wait)

    @operation
    async def settle(
        self, timeout: float | None = None, until: Callable[[IndexInfo], object] | None = None
    ) -> IndexInfo:
        """Waits until no work is pending, such as the training after an import.

        Raises JobFailed if upkeep is failing. `until` is given the index several times a second
        while work is pending, and ends the wait by returning a true value.
        """
        return await wait_for_upkeep(self._transport, self.name, timeout, until)

    @operation
    async def model(self, *, using: str | None = None) -> dict[str, NDArray[Any]]:
        """The rotation, centroids and codebooks."""
        with np.load(io.BytesIO(await self._call("model", bytes, on_vector(using)))) as arrays:
            return dict(arrays)

    async def _awaited(self, job: Job, wait: bool) -> Job:
        return await wait_for_job(self._transport, job) if wait else job

    async def _upload(
        self,
        operation: str,
        answer: type[T],
        inputs: "Inputs",
        progress: Progress | None,
        options: Options,
    ) -> T:
        from nearkin.formats import as_archive, format_for, gather, name_for

        with gather(inputs) as files:
            format = format_for(files, options.get("format"))
            upload = Upload(as_archive(files) if len(files) > 1 else files, progress)
            asked = {**options, "format": format, "filename": name_for(files)}
            return await self._call(operation, answer, asked, upload)
