"""The small bodies and parameters that only HTTP has. The rest are the engine's own."""

from typing import Annotated, Literal

from fastapi import Header
from pydantic import BaseModel, ConfigDict, Field

from nearkin.engine.descriptions import Job

IdempotencyKey = Annotated[str | None, Header(description="Makes a retry safe for 24 hours")]
BriefIdempotencyKey = Annotated[str | None, Header(description="Makes a retry safe for an hour")]


class Alias(BaseModel):
    alias: str
    index: str


class Aliases(BaseModel):
    aliases: list[Alias]


class JobWatch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    wait: float = Field(0, ge=0, le=3600, description="Seconds to wait for its end")


class Jobs(BaseModel):
    jobs: list[Job]


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Problem(BaseModel):
    code: str
    message: str


class Error(BaseModel):
    error: Problem
