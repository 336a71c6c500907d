"""`python -m restrap_worker PROCESSES` runs one worker. `restrap worker` supervises it."""

import sys

from restrap.jobs.roles import run_role
from restrap_worker.preload import preload
from restrap_worker.worker import work

if __name__ == "__main__":
    run_role("worker", lambda backend: work(backend, int(sys.argv[1]), preload))
