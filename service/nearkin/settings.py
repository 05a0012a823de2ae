"""Every setting, each read from the environment variable NEARKIN_<NAME>."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from nearkin import _native
from nearkin.cgroups import usable_memory
from nearkin.errors import Misconfigured
from nearkin.ports import DEFAULT_PORT, is_service_link

Positive = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(ge=0)]
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[][a-z0-9_.:-]+/?")
_BUCKET = re.compile(r"s3://[a-z0-9][a-z0-9.-]+(/\w[\w.-]*)*/?", re.ASCII)
_HOST_AND_PORT = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+]):\d{1,5}", re.ASCII)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NEARKIN_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(default=DEFAULT_PORT, ge=0, le=65535)
    qdrant_port: int | None = Field(default=None, ge=1, le=65535)
    data_dir: Path = Path("nearkin-data")
    database_url: SecretStr | None = None
    database_connections: int = Field(default=20, ge=4)
    storage_url: str | None = None
    ray_address: str | None = None
    api_key: SecretStr | None = None
    read_only_api_key: SecretStr | None = None
    cors_origins: Annotated[tuple[str, ...], NoDecode] = ()
    workers: Positive = 1
    background_worker: bool = True
    simd: str | None = None
    audit_queries: bool = True
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["json", "text"] | None = None

    max_body_bytes: Positive = 256 * 2**20
    max_upload_bytes: Positive = 32 * 2**30
    max_expansion: Positive = 100
    max_batch_rows: Positive = 200_000
    max_dimension: Positive = 8192
    max_k: Positive = 10_000
    max_batch_hits: Positive = 1_000_000
    max_response_bytes: Positive = 512 * 2**20
    max_id_bytes: Positive = 512
    max_metadata_bytes: Positive = 2**20
    max_metadata_depth: int = Field(default=32, ge=1, le=100)
    max_filter_bytes: Positive = 4 * 2**20
    max_filter_conditions: Positive = 1024
    max_filter_depth: int = Field(default=32, ge=1, le=100)
    max_samples: Positive = 2_000_000
    max_queued_jobs: Positive = 16

    max_connections: Positive = 2048
    max_running_requests: Positive = 32
    max_waiting_requests: int = Field(default=1024, ge=0)
    queue_wait_seconds: Seconds = 20
    max_buffered_bytes: Positive = 512 * 2**20
    client_timeout_seconds: Positive = 30
    keep_alive_seconds: Positive = 75  # longer than most proxies', so that they close first
    drain_seconds: int = Field(default=0, ge=0)
    shutdown_seconds: Positive = 20

    max_memory_bytes: Positive | None = None
    max_open_indexes: int = Field(default=1024, ge=1, le=30_000)
    max_tail_bytes: Positive = 64 * 2**20
    write_wait_seconds: Seconds = 20
    max_segment_bytes: Positive | None = None
    erasure_seconds: float = Field(default=24 * 3600, ge=0, allow_inf_nan=False)
    max_cache_bytes: Positive = 32 * 2**30
    lease_seconds: float = Field(default=6, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _drop_service_links(cls, given: dict[str, object]) -> dict[str, object]:
        links = [name for name in given if name.endswith("port") and is_service_link(given[name])]
        return {name: value for name, value in given.items() if name not in links}

    @field_validator("api_key", "read_only_api_key")
    @classmethod
    def _check_key(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret is None:
            return None
        key = secret.get_secret_value().strip()  # a file of secrets often ends in a newline
        if not (key and key.isascii() and key.isprintable()):
            raise ValueError("a key must be printable ASCII, to fit in a header, and not blank")
        return SecretStr(key)

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _split_origins(cls, listed: str | tuple[str, ...]) -> list[str]:
        origins = listed.lower().replace(",", " ").split() if isinstance(listed, str) else listed
        for origin in origins:
            if not _ORIGIN.fullmatch(origin):
                raise ValueError(f"{origin!r} is not an origin such as https://app.example:8443")
        return [origin.removesuffix("/") for origin in origins]

    @field_validator("storage_url")
    @classmethod
    def _check_bucket(cls, url: str | None) -> str | None:
        if url is not None and not _BUCKET.fullmatch(url):
            raise ValueError(
                "it must look like s3://bucket/prefix, with the bucket in lower case; keys go in "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and the server in AWS_ENDPOINT_URL"
            )
        return url and url.removesuffix("/")

    @field_validator("ray_address")
    @classmethod
    def _check_cluster(cls, address: str | None) -> str | None:
        """Ray takes other addresses, such as `local`, as leave to start a cluster."""
        if address is not None and not _HOST_AND_PORT.fullmatch(address):
            raise ValueError("it must be the host:port of a running Ray cluster's head")
        return address

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        if self.read_only_api_key and self.api_key in (None, self.read_only_api_key):
            raise Misconfigured("NEARKIN_READ_ONLY_API_KEY needs a different NEARKIN_API_KEY too")
        if "*" in self.cors_origins and not self.api_key:
            raise Misconfigured(
                "NEARKIN_CORS_ORIGINS=* would open the store to every web page; set "
                "NEARKIN_API_KEY, or name the origins"
            )
        return self

    @model_validator(mode="after")
    def _check_ports(self) -> Self:
        if self.qdrant_port == self.port:
            raise Misconfigured("NEARKIN_QDRANT_PORT must differ from NEARKIN_PORT")
        return self

    @classmethod
    def from_environment(cls) -> "Settings":
        try:
            return cls()
        except ValidationError as error:
            problems = (f"NEARKIN_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
            raise Misconfigured("; ".join(problems).replace("Value error, ", "")) from None

    @property
    def memory_bytes(self) -> int:
        """What the server and its jobs may use together, and so what they size themselves by."""
        return min(self.max_memory_bytes or usable_memory(), usable_memory())

    def apply_simd(self) -> None:
        if self.simd is None:
            return
        if self.simd not in (levels := _native.simd_levels()):
            raise Misconfigured(
                f"NEARKIN_SIMD is {self.simd!r}, but this CPU runs only: {', '.join(levels)}"
            )
        _native.use_simd(self.simd)
