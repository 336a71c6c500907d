"""The addresses that the service may reach for its users: those under a listed prefix."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote

import httpx

from restrap.errors import InputError

# Some servers take `%2e%2e`, `..%2f`, `..\` or `..;` for a step up, and others do not.
_STEP_UP = re.compile(r"[/\\]\.\.[.\s]*($|[/\\;?#\0])")
_MOST_DECODINGS = 3


class UnlistedAddressError(InputError):
    code = "address_not_allowed"
    title = "The server may not reach this address"


@dataclass(frozen=True)
class Prefixes:
    """The prefixes that the operator listed in one setting."""

    setting: str
    urls: tuple[httpx.URL, ...]

    @classmethod
    def parse(cls, setting: str, text: str, schemes: Sequence[str]) -> Self:
        """From a list with commas between. The ValueError never shows it: it may hold a token."""
        urls = []
        for place, item in enumerate(filter(None, map(str.strip, text.split(","))), start=1):
            url = _parsed(item)
            if url is None or url.scheme not in schemes or url.query or "*" in item:
                starts = " or ".join(f"{scheme}://" for scheme in schemes)
                raise ValueError(
                    f"prefix {place} should be {starts} with a host and any path, "
                    "and no query or wildcard."
                )
            urls.append(url)
        return cls(setting, tuple(urls))

    def check(self, address: str, *, field: str) -> httpx.URL:
        """The address as it is to be requested, if it lies under a prefix.

        Request this very object, so that no second parser has a say. Check each redirect too.
        """
        if not self.urls:
            detail = f"this is switched off, until the server lists addresses in {self.setting}."
            raise UnlistedAddressError(detail, field=field)
        url = _parsed(address)
        if url is None or not any(lies_under(url, prefix) for prefix in self.urls):
            detail = f"this address is not under any that the server lists in {self.setting}."
            raise UnlistedAddressError(detail, field=field)
        return url


def lies_under(url: httpx.URL, prefix: httpx.URL) -> bool:
    """Whether it has the same server, and goes on from the prefix's path by whole steps.

    >>> prefix = httpx.URL("https://example.org/data")
    >>> [lies_under(prefix.join(path), prefix) for path in ("/data/a.csv", "/database/a.csv")]
    [True, False]
    """
    same_server = all(
        getattr(url, part) == getattr(prefix, part) for part in ("scheme", "userinfo", "netloc")
    )
    steps = _steps(prefix)
    return same_server and _steps(url)[: len(steps)] == steps


def _parsed(address: str) -> httpx.URL | None:
    """The URL with every plain `..` resolved. None if it has no host, or a hidden `..`."""
    try:
        url = httpx.URL(str(httpx.URL(address)))  # After `HTTPS:`, one pass leaves `:443` in.
    except (httpx.InvalidURL, UnicodeError):
        return None
    path = url.path
    for _ in range(_MOST_DECODINGS):
        path = unquote(path)
    return url if url.raw_host and not _STEP_UP.search(path) else None


def _steps(url: httpx.URL) -> list[str]:
    path = url.raw_path.decode().partition("?")[0].removesuffix("/")
    return [unquote(step, errors="surrogateescape") for step in path.split("/")]
