"""The small bodies and parameters that only HTTP has. The rest are the engine's own."""

from typing import Annotated, Literal

from fastapi import Header, Query
from pydantic import BaseModel, ConfigDict, Field

from nearkin.engine.descriptions import Job
from nearkin.engine.keys import Key
from nearkin.engine.store_requests import ImportQuery

IdempotencyKey = Annotated[str | None, Header(description="Makes a retry safe for 24 hours")]
BriefIdempotencyKey = Annotated[str | None, Header(description="Makes a retry safe for an hour")]


class Alias(BaseModel):
    alias: str
    index: str


class Aliases(BaseModel):
    aliases: list[Alias]


class JobWatch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    # Excluded from dumps, being no option of the job's.
    wait: float = Field(
        0, ge=0, le=3600, description="Seconds to wait for the job's end", exclude=True
    )


Watch = Annotated[JobWatch, Query()]


class WatchedImport(JobWatch, ImportQuery):
    pass


class Jobs(BaseModel):
    jobs: list[Job]


class Keys(BaseModel):
    keys: list[Key]


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Problem(BaseModel):
    code: str
    message: str


class Error(BaseModel):
    error: Problem
