"""Bytes of any size, kept in Redis: small ones as they are, large ones as the key of a file."""

from secrets import token_hex

from restrap.jobs.storage import Storage

_CONTENT, _KEY = b"=", b"@"


def pack(storage: Storage, folder: str, content: bytes) -> bytes:
    if fits_in_redis(content):
        return _CONTENT + content
    key = f"{folder}/{token_hex(8)}"
    storage.write(key, content)
    return _KEY + key.encode()


def unpack(storage: Storage, parcel: bytes) -> bytes:
    return storage.read(parcel[1:].decode()) if parcel.startswith(_KEY) else parcel[1:]


def fits_in_redis(content: bytes) -> bool:
    return len(content) <= 2**16
