from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from redis import Redis

from restrap.jobs.database import key
from restrap.jobs.notifier import Notifier
from tests.support.processes import Process, wait_for


@pytest.mark.parametrize(
    ("url", "password", "database"),
    [
        ("redis://:p@127.0.0.1:1/2?socket_timeout=3", "p", "2"),
        ("redis://127.0.0.1:1?db=3&password=a%40b&protocol=2", "a@b", "3"),
        ("redis://me:a;b%2F@127.0.0.1:1/2", "a;b/", "2"),
    ],
)
def test_celery_reads_a_redis_url_as_the_database_does(url, password, database):
    connection = Notifier(url).celery.connection_for_write()
    assert (connection.password, connection.virtual_host) == (password, database)


def test_it_notifies_through_a_socket_with_a_password(program, tmp_path):
    with TemporaryDirectory() as short:
        socket = Path(short) / "redis"
        options = ["--port", 0, "--unixsocket", socket, "--requirepass", "p", "--save", ""]
        with Process([program("redis-server"), *options], tmp_path / "redis.log"):
            wait_for(socket.exists)
            url = f"unix://{socket}?db=4&password=p"
            notifier = Notifier(url)
            with notifier.celery, Redis.from_url(url) as redis:
                notifier.notify(2)
                assert redis.llen(key("doorbell")) == 2
