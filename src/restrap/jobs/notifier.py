"""The Celery message that wakes an idle worker process.

It says only that there is work. The work itself is in Redis, so a lost message only delays it until
the next heartbeat sends another, and a spare one does nothing.
"""

import logging
import ssl
from urllib.parse import parse_qsl, quote, urlencode, urlsplit, urlunsplit

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from restrap.jobs.database import key

TASK = "restrap.work"
# Left to itself, Celery does not check the certificate.
_VERIFIED = {"ssl_cert_reqs": ssl.CERT_REQUIRED}

log = logging.getLogger(__name__)


class Notifier:
    def __init__(self, redis_url: str) -> None:
        self.celery = Celery("restrap", set_as_current=False)
        broker = _broker_url(redis_url)
        self.celery.conf.update(
            broker_read_url=broker,
            broker_write_url=broker,
            broker_use_ssl=_VERIFIED if redis_url.startswith("rediss://") else None,
            broker_connection_retry=False,
            broker_connection_retry_on_startup=True,
            broker_transport_options={
                "ack_emulation": False,
                "socket_connect_timeout": 2,
                "socket_timeout": 10,
            },
            task_default_queue=key("doorbell"),
            task_ignore_result=True,
            task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
            worker_disable_prefetch=True,
            worker_enable_remote_control=False,
            worker_lost_wait=1,
            worker_proc_alive_timeout=60,
        )

    def notify(self, times: int) -> None:
        try:
            for _ in range(times):
                self.celery.send_task(TASK, ignore_result=True)
        except (OperationalError, RedisError, OSError):
            log.warning("Could not wake a worker. The next heartbeat will.")


def _broker_url(redis_url: str) -> str:
    """Celery spells a socket, a database and a password its own way, and takes only TLS options."""
    parts = urlsplit(redis_url)
    options = dict(parse_qsl(parts.query))
    place = parts.netloc
    if "password" in options and "@" not in place:
        login = (quote(options.get(each, ""), safe="") for each in ("username", "password"))
        place = f"{':'.join(login)}@{place}"
    if parts.scheme == "unix":
        return f"redis+socket://{place}{parts.path}?virtual_host={options.get('db', 0)}"
    tls = urlencode({name: value for name, value in options.items() if name.startswith("ssl_")})
    return urlunsplit((parts.scheme, place, options.get("db", parts.path), tls, ""))
