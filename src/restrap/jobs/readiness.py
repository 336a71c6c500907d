"""How the API or a worker tells its supervisor that it has come up."""

import os

PIPE_VARIABLE = "RESTRAP_UP_DESCRIPTOR"


def say_up() -> None:
    """Does nothing in a process that has no supervisor."""
    if descriptor := os.environ.pop(PIPE_VARIABLE, None):
        with os.fdopen(int(descriptor), "wb") as pipe:
            pipe.write(b"up")
