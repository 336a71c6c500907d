"""The Python client of a Restrap server."""

from restrap.client.client import Client

__all__ = ["Client"]
