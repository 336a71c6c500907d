"""Sends webhooks. Each waits on a socket of its own, so a slow receiver holds up nothing else."""

import asyncio
import logging
import ssl
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

import httpx
from anyio import to_thread
from redis import RedisError

from restrap.errors import RestrapError
from restrap.jobs.backend import Backend
from restrap.jobs.webhooks import ANSWER_SECONDS, Webhook

_POLL_SECONDS = 0.25
_MOST_FOR_AN_OWNER = 64

log = logging.getLogger(__name__)


async def send_webhooks(backend: Backend) -> None:
    if not backend.settings.webhook_prefixes.urls:
        return
    # A bare transport follows no redirect, keeps no cookie and takes no proxy from the environment.
    transport = httpx.AsyncHTTPTransport(
        verify=ssl.create_default_context(), limits=httpx.Limits(max_connections=None)
    )
    async with transport, asyncio.TaskGroup() as tasks:
        for owner in backend.settings.signing_keys:
            tasks.create_task(_send_for(owner, backend, transport))


async def _send_for(owner: str, backend: Backend, transport: httpx.AsyncBaseTransport) -> None:
    sending: Counter[str] = Counter()
    has_room = asyncio.Event()

    async def send(webhook: Webhook) -> None:
        try:
            with _carrying_on():
                await _send(webhook, transport)
        finally:
            sending.subtract([webhook.receiver])
            has_room.set()

    async with asyncio.TaskGroup() as tasks:
        while True:
            has_room.clear()
            sending = +sending  # Forgets receivers with nothing on its way.
            with _carrying_on():
                room = _MOST_FOR_AN_OWNER - sending.total()
                due = await to_thread.run_sync(Webhook.take_due, backend, owner, room, {**sending})
                for webhook in due:
                    sending.update([webhook.receiver])
                    tasks.create_task(send(webhook))
            with suppress(TimeoutError):
                await asyncio.wait_for(has_room.wait(), _POLL_SECONDS)


@contextmanager
def _carrying_on() -> Iterator[None]:
    """Whatever goes wrong, the webhook stays queued, so the sending must not end with it."""
    try:
        with suppress(RedisError):
            yield
    except Exception:
        log.exception("Could not send a webhook")


async def _send(webhook: Webhook, transport: httpx.AsyncBaseTransport) -> None:
    status = None
    try:
        request = await to_thread.run_sync(webhook.request)
        async with asyncio.timeout(ANSWER_SECONDS):
            response = await transport.handle_async_request(request)
            await response.aclose()  # The body is of no use, and may be endless.
        if response.is_success:
            return await to_thread.run_sync(webhook.succeed)
        status = response.status_code
        cause = f"The receiver answered {status}."
    except RestrapError as error:
        cause = error.detail
    except Exception as error:  # Its text might show the address, which may hold a token.
        cause = type(error).__name__
    return await to_thread.run_sync(lambda: webhook.fail(cause, for_good=status == HTTPStatus.GONE))
