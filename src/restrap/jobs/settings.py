"""Every setting, read from the environment as `RESTRAP_<NAME>`."""

import re
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Self

import psutil
from pydantic import (
    ByteSize,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from restrap.analysis.modelling.plugins import parse_registered
from restrap.jobs.addresses import Prefixes
from restrap.jobs.errors import SetupError
from restrap.tables.options import TableLimits

Size = Annotated[ByteSize, Field(gt=0)]

_TABLES = TableLimits()
_KEY = re.compile(r"([\w.@-]{1,100}):([!-~]+)", re.ASCII)
_SECRET = re.compile(r"([\w.@-]{1,100}):whsec_([A-Za-z0-9+/]+)=*", re.ASCII)
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _half_of_memory() -> ByteSize:
    limits = [psutil.virtual_memory().total]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return ByteSize(min(limits) // 2)


class Settings(BaseSettings):
    """docs/operations.md describes each of these."""

    model_config = SettingsConfigDict(env_prefix="RESTRAP_", env_ignore_empty=True, frozen=True)

    redis_url: SecretStr | None = None
    storage_url: str | None = None
    scratch_dir: Path | None = None

    api_keys: SecretStr = SecretStr("")
    cors_origins: str = ""
    import_urls: str = ""
    models: str = ""
    webhook_urls: str = ""
    webhook_secrets: SecretStr = SecretStr("")

    max_upload_bytes: Size = ByteSize(_TABLES.max_bytes)
    max_unpacked_bytes: Size = ByteSize(_TABLES.max_unpacked_bytes)
    max_cells: PositiveInt = _TABLES.max_cells
    max_columns: PositiveInt = _TABLES.max_columns
    max_reading_seconds: PositiveFloat = 900
    max_spec_bytes: Size = ByteSize(16 * 2**20)
    max_memory_bytes: Size = Field(default_factory=_half_of_memory)
    max_active_jobs: PositiveInt = 10_000
    min_free_bytes: ByteSize = ByteSize(256 * 2**20)

    lease_seconds: float = Field(default=15, ge=1)
    max_step_seconds: PositiveFloat | None = None
    max_attempts: PositiveInt = 3
    job_retention_days: PositiveFloat | None = None
    dataset_retention_days: PositiveFloat | None = None

    @classmethod
    def load(cls) -> Self:
        """The settings, or an error that names the variable and never shows its value."""
        try:
            return cls()
        except ValidationError as error:
            fault = error.errors()[0]
        name = "".join(f"RESTRAP_{str(step).upper()}" for step in fault["loc"][:1])
        raise SetupError(fault["msg"].removeprefix("Value error, "), field=name or None)

    @cached_property
    def owners(self) -> dict[str, str]:
        """Each secret's owner."""
        return _owners(self.api_keys)

    @cached_property
    def origins(self) -> list[str]:
        return [origin.rstrip("/") for origin in _listed(self.cors_origins)]

    @cached_property
    def import_prefixes(self) -> Prefixes:
        return _import_prefixes(self.import_urls)

    @cached_property
    def webhook_prefixes(self) -> Prefixes:
        return _webhook_prefixes(self.webhook_urls)

    @cached_property
    def signing_keys(self) -> dict[str, list[bytes]]:
        """The keys that sign each owner's webhooks."""
        return _signing_keys(self.webhook_secrets)

    @property
    def table_limits(self) -> TableLimits:
        return TableLimits(
            max_bytes=self.max_upload_bytes,
            max_unpacked_bytes=self.max_unpacked_bytes,
            max_cells=self.max_cells,
            max_columns=self.max_columns,
        )

    def shared_urls(self) -> tuple[str, str]:
        """The addresses of Redis and of storage, without which a role cannot run."""
        if self.redis_url is None or self.storage_url is None:
            raise SetupError(
                "Set RESTRAP_REDIS_URL (such as redis://localhost:6379/0) and RESTRAP_STORAGE_URL "
                "(a folder, or s3://bucket/prefix). `restrap serve` needs neither."
            )
        return self.redis_url.get_secret_value(), self.storage_url

    def check_host(self, host: str) -> None:
        if not self.owners and not is_loopback(host):
            raise SetupError(
                f"Listening on {host!r} would let strangers in. "
                "Set RESTRAP_API_KEYS=owner:secret, or listen on 127.0.0.1."
            )

    @field_validator("redis_url")
    @classmethod
    def _known_scheme(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("should start with redis://, rediss:// or unix://.")
        return url

    @field_validator("models", "api_keys", "import_urls", "webhook_urls", "webhook_secrets")
    @classmethod
    def _well_formed(cls, value: object, setting: ValidationInfo) -> object:
        _PARSERS[str(setting.field_name)](value)
        return value

    @model_validator(mode="after")
    def _not_open_to_every_site(self) -> Self:
        if "*" in self.origins and not self.owners:
            raise ValueError(
                "RESTRAP_CORS_ORIGINS=* would let any web page read your data. "
                "Name the origins, or set RESTRAP_API_KEYS."
            )
        return self


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _owners(keys: SecretStr) -> dict[str, str]:
    owners: dict[str, str] = {}
    for place, key in enumerate(_listed(keys.get_secret_value()), start=1):
        if not (match := _KEY.fullmatch(key)):
            raise ValueError(f"key {place} should read owner:secret, in ASCII and without spaces.")
        owner, secret = match.groups()
        if owners.setdefault(secret, owner) != owner:
            raise ValueError(f"key {place} has the same secret as another owner's.")
    return owners


def _import_prefixes(urls: str) -> Prefixes:
    return Prefixes.parse("RESTRAP_IMPORT_URLS", urls, ("https", "s3", "http"))


def _webhook_prefixes(urls: str) -> Prefixes:
    return Prefixes.parse("RESTRAP_WEBHOOK_URLS", urls, ("https", "http"))


def _signing_keys(secrets: SecretStr) -> dict[str, list[bytes]]:
    keys: dict[str, list[bytes]] = {}
    for place, secret in enumerate(_listed(secrets.get_secret_value()), start=1):
        if not (match := _SECRET.fullmatch(secret)) or len(match[2]) % 4 == 1:
            raise ValueError(f"secret {place} should read owner:whsec_ and then a key in base64.")
        keys.setdefault(match[1], []).append(b64decode(f"{match[2]}=="))
    return keys


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


_PARSERS: dict[str, Callable[[Any], object]] = {
    "models": parse_registered,
    "api_keys": _owners,
    "import_urls": _import_prefixes,
    "webhook_urls": _webhook_prefixes,
    "webhook_secrets": _signing_keys,
}
