"""Reads a request's body, up to a limit."""

from collections.abc import AsyncIterator

from fastapi import Request

from restrap.errors import TooLargeError

_PIECE = 2**20


async def pieces(request: Request, limit: int, advice: str) -> AsyncIterator[bytes]:
    """The body, about a megabyte at a time. One that says it is too long is refused unread."""
    too_large = TooLargeError(f"The body is over the limit of {limit:,} bytes. {advice}")
    if declared_length(request) > limit:
        raise too_large
    received, piece = 0, bytearray()
    async for chunk in request.stream():
        received += len(chunk)
        if received > limit:
            raise too_large
        piece += chunk
        if len(piece) >= _PIECE:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)


def declared_length(request: Request) -> int:
    return int(request.headers.get("content-length", 0))
