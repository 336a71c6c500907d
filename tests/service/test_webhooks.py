"""Webhooks, from a real API to receivers on loopback."""

import asyncio
import time
from base64 import b64decode
from unittest.mock import Mock

import pytest

from restrap.jobs.backend import Backend
from restrap.jobs.errors import SetupError
from restrap.jobs.settings import Settings
from restrap.jobs.webhooks import Webhook, signatures
from restrap_api.webhooks import send_webhooks
from tests.support.api import Api
from tests.support.cluster import Cluster, rigged
from tests.support.processes import wait_for
from tests.support.receiver import Receiver, secret_of

OWNERS = ("ann", "bo", "cy")


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def unlisted():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, receiver):
    secrets = [("ann", secret_of("ann")), ("ann", secret_of("next")), ("bo", secret_of("bo"))]
    with Cluster(
        tmp_path_factory.mktemp("webhooks"),
        api_keys=",".join(f"{owner}:{owner}" for owner in OWNERS),
        webhook_urls=f"{receiver.url}/hooks/",
        webhook_secrets=",".join(map(":".join, secrets)),
    ) as cluster:
        cluster.server = cluster.api()
        cluster.rigged_worker(1)
        yield cluster


@pytest.fixture
def notify(cluster, receiver):
    """Submits a job that calls a path of the receiver."""

    def submit(path, *answers, owner="ann", **labels):
        receiver.answers.setdefault(f"/hooks/{path}", []).extend(answers)
        with Api(cluster.server.url, owner) as api:
            return api.submit(rigged(**labels) | {"notify": f"{receiver.url}/hooks/{path}"})

    return submit


@pytest.fixture
def api(cluster):
    with Api(cluster.server.url, "ann") as api:
        yield api


def test_the_signature_is_the_one_that_the_standards_libraries_test_for():
    key, id = b64decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"), "msg_p5jXN8AQM9LWM0D4loKWxJek"
    signed = signatures([key], id, 1614265330, b'{"test": 2432232314}')
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_an_ending_is_sent_with_its_summary_and_signed_by_its_owners_secrets(api, notify, receiver):
    id = notify("done?token=7", run=3)
    (delivery,) = receiver.wait_for(id)
    assert delivery.path == "/hooks/done?token=7"
    assert delivery.message == {
        "type": "job.succeeded",
        "timestamp": api.job(id)["finished_at"],
        "id": id,
        "status": "succeeded",
        "summary": "The total is 9.",
        "kind": "jackknife",
        "labels": {"run": "3"},
    }
    signers = [name for name in ("ann", "next", "bo") if delivery.is_signed_by(secret_of(name))]
    assert signers == ["ann", "next"]
    assert abs(int(delivery.headers["webhook-timestamp"]) - time.time()) < 300


def test_every_way_of_ending_is_sent(api, notify, receiver):
    refused, overdue = notify("a", fault="refusal"), notify("a", timeout_seconds=0.1, seconds=600)
    cancelled = notify("a", seconds=600)
    api.post(f"/v1/jobs/{cancelled}/cancel")
    messages = [receiver.wait_for(id)[0].message for id in (refused, overdue, cancelled)]
    assert [each["status"] for each in messages] == ["failed", "failed", "cancelled"]
    assert {each["summary"] for each in messages} == {None}


def test_it_is_retried_under_one_id_even_if_the_job_is_deleted(api, cluster, notify, receiver):
    id = notify("flaky", (500, {}))
    receiver.wait_for(id)
    assert api.delete(f"/v1/jobs/{id}").status_code == 204
    first, second = receiver.wait_for(id, 2)
    assert (first.body, first.headers["webhook-id"]) == (second.body, second.headers["webhook-id"])
    wait_for(lambda: not (cluster.storage / "jobs" / id).exists())


def test_no_redirect_is_followed_and_410_ends_the_attempts(api, notify, receiver, unlisted):
    id = notify("moved", (307, {"Location": f"{unlisted.url}/hooks/"}), (410, {}))
    wait_for(lambda: api.metric("restrap_webhooks_abandoned_total"))
    assert (len(receiver.of(id)), unlisted.deliveries) == (2, [])


@pytest.mark.parametrize(
    "address",
    ["{unlisted}/hooks/a", "{listed}/hooks/../a", "{listed}/hooks/%2e%2e/a", "{listed}/a"],
)
def test_an_address_that_is_not_listed_is_refused(api, receiver, unlisted, address):
    notify = address.format(listed=receiver.url, unlisted=unlisted.url)
    problem = api.post("/v1/jobs", json=rigged() | {"notify": notify}).json()
    assert (problem["code"], problem["field"]) == ("address_not_allowed", "notify")


def test_an_owner_with_no_secret_is_refused(notify):
    with pytest.raises(ValueError, match="no secret for 'cy'"):
        notify("a", owner="cy")


def test_they_are_off_by_default(service, receiver):
    response = service.api.post("/v1/jobs", json=rigged() | {"notify": f"{receiver.url}/hooks/"})
    assert response.status_code == 422
    assert "RESTRAP_WEBHOOK_URLS" in response.json()["detail"]


@pytest.mark.parametrize("secrets", ["ann:hunter2", "ann:whsec_!", "whsec_aGVsbG8=", "ann:whsec_"])
def test_a_malformed_secret_stops_a_start_and_is_not_shown(monkeypatch, secrets):
    monkeypatch.setenv("RESTRAP_WEBHOOK_SECRETS", secrets)
    with pytest.raises(SetupError, match="RESTRAP_WEBHOOK_SECRETS: secret 1") as refusal:
        Settings.load()
    assert secrets not in refusal.value.detail


def test_an_unforeseen_error_does_not_end_the_sending(monkeypatch, receiver, tmp_path):
    take_due = Mock(side_effect=OSError("Too many open files"))
    monkeypatch.setattr(Webhook, "take_due", take_due)
    settings = Settings(
        redis_url=f"unix://{tmp_path}/unused",
        storage_url=str(tmp_path),
        webhook_urls=receiver.url,
        webhook_secrets=f"ann:{secret_of('ann')}",
    )

    async def is_still_sending():
        sending = asyncio.create_task(send_webhooks(Backend(settings)))
        await asyncio.to_thread(wait_for, lambda: take_due.call_count > 1 or sending.done())
        return not sending.done()

    assert asyncio.run(is_still_sending())


def test_a_receiver_that_hangs_holds_up_no_other_and_a_crash_loses_nothing(
    cluster, notify, receiver
):
    stuck = [notify("slow", *["hang"] * 20) for _ in range(10)]
    receiver.wait_for(stuck[0])
    for owner in ("ann", "bo"):
        receiver.wait_for(notify("quick", owner=owner))
    cluster.server.kill()
    receiver.answers.clear()
    sent = {id: len(receiver.of(id)) for id in stuck}
    with cluster.admin() as redis:
        # They fall due by themselves within seconds. This only saves the wait.
        queue, soon = "restrap:webhooks:ann", 1000 * (time.time() + 16)
        redis.zadd(queue, dict.fromkeys(redis.zrangebyscore(queue, 0, soon), 0))
    cluster.server = cluster.api()
    for id in stuck:
        receiver.wait_for(id, sent[id] + 1)
    with Api(cluster.server.url, "ann") as api:
        wait_for(lambda: api.metric("restrap_webhooks_pending") == 0)
