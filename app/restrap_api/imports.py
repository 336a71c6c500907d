"""Fetches a file from an address that the operator has listed."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cache

import httpx
import obstore
from obstore.exceptions import BaseError as ObjectStoreError
from obstore.exceptions import PermissionDeniedError

from restrap.errors import InputError, LimitError
from restrap.jobs.addresses import UnlistedAddressError
from restrap.jobs.settings import Settings
from restrap.jobs.storage import open_bucket
from restrap_api.bodies import Stream

_MOST_REDIRECTS = 5
_KEY = re.compile(r"(/(?!\.(/|$))[^/\0-\x1f\x7f]+)+")
_TIMEOUT = httpx.Timeout(30, connect=10)
# Loading the trusted certificates takes as long as a small import.
_tls = cache(httpx.create_ssl_context)


class ImportFailedError(InputError):
    code = "import_failed"
    title = "The file could not be fetched"


def allowed(address: str, settings: Settings) -> httpx.URL:
    url = settings.import_prefixes.check(address, field="url")
    if url.scheme == "s3" and _is_in(url, httpx.URL(settings.storage_url or "")):
        raise UnlistedAddressError("this is in the server's own storage.", field="url")
    return url


def _is_in(url: httpx.URL, storage: httpx.URL) -> bool:
    """By the decoded path, since that is the key which S3 is asked for: `%2F` is a `/` in it."""
    return url.host == storage.host and url.path.startswith(f"{storage.path.rstrip('/')}/")


@asynccontextmanager
async def time_limit(settings: Settings) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(settings.max_reading_seconds):
            yield
    except TimeoutError:
        limit = f"{settings.max_reading_seconds:g} s, which is the limit"
        raise LimitError(f"fetching took more than {limit}.", field="url") from None


def fetched(url: httpx.URL, settings: Settings) -> AbstractAsyncContextManager[Stream]:
    """The file's bytes. No error shows the address, since its query may hold a signature."""
    return _from_bucket(url) if url.scheme == "s3" else _from_web(url, settings)


@asynccontextmanager
async def _from_web(url: httpx.URL, settings: Settings) -> AsyncIterator[Stream]:
    # Nothing is unpacked here. A gzipped answer is left to the reader, and to its limits.
    headers = {"Accept-Encoding": "identity"}
    try:
        async with httpx.AsyncClient(verify=_tls(), timeout=_TIMEOUT, headers=headers) as client:
            for _ in range(_MOST_REDIRECTS + 1):
                async with client.stream("GET", url) as response:
                    if response.next_request is None:
                        yield _content(response)
                        return
                    url = _redirected(response.next_request.url, settings)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = str(error) or "it stopped answering"
        raise ImportFailedError(
            f"{url.host} did not send the whole file ({cause}).", field="url"
        ) from None
    raise ImportFailedError(f"it is redirected more than {_MOST_REDIRECTS} times.", field="url")


def _redirected(url: httpx.URL, settings: Settings) -> httpx.URL:
    try:
        return allowed(str(url), settings)
    except UnlistedAddressError:
        detail = "it is redirected to an address that is not under any in RESTRAP_IMPORT_URLS."
        raise UnlistedAddressError(detail, field="url") from None


def _content(response: httpx.Response) -> Stream:
    if (status := response.status_code) != httpx.codes.OK:
        phrase = httpx.codes.get_reason_phrase(status)
        raise ImportFailedError(f"{response.url.host} answered {status} {phrase}.", field="url")
    return Stream(response.aiter_raw(), int(response.headers.get("content-length", 0)))


@asynccontextmanager
async def _from_bucket(url: httpx.URL) -> AsyncIterator[Stream]:
    if not _KEY.fullmatch(url.path):
        raise ImportFailedError("give one file, as s3://bucket/folder/file.csv.", field="url")
    try:
        file = await obstore.get_async(open_bucket(f"s3://{url.host}"), url.path[1:])
        size = file.meta["size"]
        yield Stream(file.stream(min_chunk_size=2**20), size)
    except FileNotFoundError:
        raise ImportFailedError("there is no such file in S3.", field="url") from None
    except PermissionDeniedError:
        raise ImportFailedError(
            "S3 denies the server access, or has no such file.", field="url"
        ) from None
    except ObjectStoreError as error:
        raise ImportFailedError("S3 did not send the whole file.", field="url") from error
