"""The connection to Redis, and the atomic operations that the `lua` folder defines."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from restrap.jobs.errors import SetupError, UnavailableError

# Raise this with any change to records or files that an older release could misread.
FORMAT = 2

Fields = Mapping[bytes, bytes]

# Each may use what those before it define.
_SCRIPTS = (
    *("common", "index", "datasets", "scheduling", "webhooks"),
    *("jobs", "leases", "migration", "dispatch"),
)
_REPLICA = "read only replica"
# Matched by Redis's words, since an error inside a script has no class of its own.
_REFUSALS = {
    _REPLICA: "Redis is a read-only replica. If it is failing over, try again shortly.",
    "maxmemory": "Redis is at its `maxmemory`. Delete some jobs, or raise that limit.",
    "misconf|errors writing|unable to persist": "Redis cannot write. Its disk may be full.",
    "password|authentication": "Redis refuses the user or password in RESTRAP_REDIS_URL.",
    "permission|acl ": "Redis's ACL refuses a command. Give Restrap `~restrap:* &restrap:* +@all`.",
    "loading": "Redis is loading its data. Try again shortly.",
}


def key(*names: str) -> str:
    return ":".join(("restrap", *names))


class Database:
    """The Redis that holds every record. `lua/common.lua` lists its keys."""

    def __init__(self, url: str, *, migrating: bool = False) -> None:
        """Unless it is for `migrating`, it refuses to be used on data of an older format."""
        self._url = url
        self._is_usable = migrating
        self._connect()

    @property
    def redis(self) -> Any:
        self.require_current()
        return self._script.registered_client

    def call(self, operation: str, *payload: bytes | str | float, **arguments: object) -> Any:
        """Run one operation. Its arguments travel as JSON, and its payload as it is."""
        self.require_current()
        given = {name: value for name, value in arguments.items() if value is not None}
        return self._run(operation, json.dumps(given), *payload)

    def page(
        self, indexes: Sequence[str], limit: int, cursor: str | None
    ) -> tuple[list[str], str | None]:
        """The newest ids that are in all these indexes, and the cursor of the next page."""
        found = self.call("page", indexes=indexes, limit=limit + 1, before=cursor or "+inf")
        after = found[limit - 1][1].decode() if len(found) > limit else None
        return [name.decode() for name, _ in found[:limit]], after

    def records(self, keys: Sequence[str]) -> list[Fields]:
        # A pipeline does not keep its client, which closes the sockets if a failover replaces it.
        client = self.redis
        with client.pipeline(transaction=False) as pipeline:
            for each in keys:
                pipeline.hgetall(each)
            return list(pipeline.execute())

    def is_current(self) -> bool:
        """Whether the data is all in this release's format. A later one is refused."""
        client = self._script.registered_client
        if not client.exists(key("format")):
            self._run("format", json.dumps({"format": FORMAT}))
        found, migrating = client.mget(key("format"), key("migrating"))
        if int(found) > FORMAT:
            raise SetupError(
                f"The data is in format {int(found)}, and this release reads up to {FORMAT}. "
                "Upgrade Restrap."
            )
        return int(found) == FORMAT and not migrating

    def require_current(self) -> None:
        self._is_usable = self._is_usable or self.is_current()
        if not self._is_usable:
            raise UnavailableError(
                "The data of an older release is being migrated. "
                "An API does that, once every API and worker of that release has stopped."
            )

    def _run(self, *arguments: bytes | str | float) -> Any:
        try:
            return self._script(args=arguments)
        except redis.ResponseError as error:
            if _REPLICA not in str(error):
                raise
        # After a failover, open connections lead to the old primary, which has changed nothing.
        self._connect()
        return self._script(args=arguments)

    def _connect(self) -> None:
        # A command that is sent again might be applied twice, so none is.
        client = redis.Redis.from_url(
            self._url,
            retry=Retry(NoBackoff(), 0),
            socket_timeout=10,
            socket_connect_timeout=2,
            max_connections=1000,
        )
        home = Path(__file__).with_name("lua")
        source = "".join((home / f"{name}.lua").read_text() for name in _SCRIPTS)
        self._script: Any = client.register_script(source)


def explained(error: redis.RedisError) -> UnavailableError:
    """What went wrong in an operator's terms, which hold no address or password."""
    return UnavailableError(_refusal(error) or "Redis cannot be reached. Try again shortly.")


def is_passing(error: redis.RedisError) -> bool:
    """Whether the same command may work later. If not, the fault is in the command."""
    return not isinstance(error, redis.ResponseError) or bool(_refusal(error))


def _refusal(error: redis.RedisError) -> str | None:
    words = str(error).lower()
    return next((cause for sign, cause in _REFUSALS.items() if re.search(sign, words)), None)


def flat(**fields: bytes | str | float | None) -> list[bytes | str | float]:
    """A hash's fields as Redis takes them, without those that are None."""
    return [*chain(*((name, value) for name, value in fields.items() if value is not None))]


def paired(items: Sequence[bytes]) -> Fields:
    """A hash's fields, from Redis's list of name, value, name, value."""
    return dict(zip(items[::2], items[1::2], strict=True))


def moment(milliseconds: bytes) -> datetime:
    return datetime.fromtimestamp(int(milliseconds) / 1000, UTC)
