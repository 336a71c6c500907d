"""The Celery message that wakes an idle worker process.

It says only that there is work. The work itself is in Redis, so a lost message only delays it until
a worker's next heartbeat, and one too many does nothing.
"""

import logging
import ssl
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit, urlunsplit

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
            broker_channel_error_retry=True,
            broker_connection_retry_on_startup=True,
            broker_transport_options={
                "ack_emulation": False,
                "global_keyprefix": key(""),
                "socket_connect_timeout": 2,
                "socket_timeout": 10,
            },
            task_default_queue="doorbell",
            task_ignore_result=True,
            task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
            worker_cancel_long_running_tasks_on_connection_loss=True,
            worker_disable_prefetch=True,
            worker_enable_prefetch_count_reduction=False,
            worker_enable_remote_control=False,
            worker_lost_wait=1,
            worker_proc_alive_timeout=600,
        )

    def notify(self, times: int) -> None:
        for _ in range(times):
            with self.celery.producer_or_acquire() as producer:
                try:
                    self.celery.send_task(TASK, ignore_result=True, producer=producer)
                except (OperationalError, RedisError, OSError) as error:
                    log.warning("Could not wake a worker. Its heartbeat will: %s", error)
                    producer.connection.collect()  # After a failover, it leads to a replica.
                    return


def _broker_url(redis_url: str) -> str:
    """Celery spells a socket, a database and a password its own way, and takes only TLS options."""
    parts = urlsplit(redis_url)
    options = dict(parse_qsl(parts.query))
    place = parts.netloc.rpartition("@")[2]
    login = [
        quote(unquote(getattr(parts, each) or "") or options.get(each, ""), safe="")
        for each in ("username", "password")
    ]
    if any(login):
        place = f"{':'.join(login)}@{place}"
    if parts.scheme == "unix":
        return f"redis+socket://{place}{parts.path}?virtual_host={options.get('db', 0)}"
    tls = urlencode({name: value for name, value in options.items() if name.startswith("ssl_")})
    return urlunsplit((parts.scheme, place, options.get("db", parts.path), tls, ""))
