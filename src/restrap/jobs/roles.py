"""How the API's and the worker's processes start."""

import logging
import os
import sys
from collections.abc import Callable

from restrap.jobs.backend import Backend
from restrap.jobs.errors import SetupError
from restrap.jobs.logs import log_as
from restrap.jobs.settings import Settings

log = logging.getLogger(__name__)


def run_role(role: str, main: Callable[[Backend], None]) -> None:
    """Run `main`. A wrong setting exits with the code that the supervisor does not restart."""
    log_as(role)
    try:
        main(Backend(Settings.load()))
    except SetupError as error:
        log.error(error.detail)
        sys.exit(os.EX_CONFIG)
    except Exception:
        log.exception("Stopped on an unexpected error")
        sys.exit(1)
