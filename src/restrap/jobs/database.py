"""The connection to Redis, and the atomic operations that the `lua` folder defines."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from restrap.jobs.errors import SetupError

# Raise this with any change to records or files that an older release could misread.
FORMAT = 1

Fields = Mapping[bytes, bytes]

_HOME = Path(__file__).with_name("lua")
_DISPATCH = """
local payload = {}
for i = 3, #ARGV do payload[i - 2] = ARGV[i] end
return op[ARGV[1]](cjson.decode(ARGV[2]), payload)
"""


def key(*names: str) -> str:
    return ":".join(("restrap", *names))


class Database:
    """The Redis that holds every record. `lua/common.lua` lists its keys."""

    def __init__(self, url: str) -> None:
        # A command that is sent again might be applied twice, so none is.
        self.redis: Any = Redis.from_url(
            url,
            retry=Retry(NoBackoff(), 0),
            socket_timeout=10,
            socket_connect_timeout=2,
            max_connections=1000,
        )
        names = ("common", "jobs", "datasets", "leases")
        source = "".join((_HOME / f"{name}.lua").read_text() for name in names)
        self._script = self.redis.register_script(source + _DISPATCH)

    def call(self, operation: str, *payload: bytes | str | float, **arguments: object) -> Any:
        """Run one operation. Its arguments travel as JSON, and its payload as it is."""
        given = {name: value for name, value in arguments.items() if value is not None}
        return self._script(args=[operation, json.dumps(given), *payload])

    def page(
        self, indexes: Sequence[str], limit: int, cursor: str | None
    ) -> tuple[list[str], str | None]:
        """The newest ids that are in all these indexes, and the cursor of the next page."""
        found = self.call("page", indexes=indexes, limit=limit + 1, before=cursor or "+inf")
        after = found[limit - 1][1].decode() if len(found) > limit else None
        return [name.decode() for name, _ in found[:limit]], after

    def records(self, keys: Sequence[str]) -> list[Fields]:
        with self.redis.pipeline(transaction=False) as pipeline:
            for each in keys:
                pipeline.hgetall(each)
            return list(pipeline.execute())

    def check_format(self) -> None:
        """Mark a new Redis with this format, and refuse one that a later release has marked."""
        self.redis.setnx(key("format"), FORMAT)
        if (found := int(self.redis.get(key("format")))) > FORMAT:
            raise SetupError(
                f"The data is in format {found}, and this release reads up to {FORMAT}. "
                "Upgrade Restrap."
            )


def flat(**fields: bytes | str | float | None) -> list[bytes | str | float]:
    """A hash's fields as Redis takes them, without those that are None."""
    return [*chain(*((name, value) for name, value in fields.items() if value is not None))]


def paired(items: Sequence[bytes]) -> Fields:
    """A hash's fields, from Redis's list of name, value, name, value."""
    return dict(zip(items[::2], items[1::2], strict=True))


def moment(milliseconds: bytes) -> datetime:
    return datetime.fromtimestamp(int(milliseconds) / 1000, UTC)
