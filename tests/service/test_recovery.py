"""What survives when a worker or Redis goes away. The chunks' trace shows what was run again."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import restrap
from restrap.jobs.database import Database, key
from restrap.jobs.leases import code_version
from restrap.jobs.models import Job
from tests.support.api import Api
from tests.support.cluster import REDIS_PASSWORD, Cluster, rigged
from tests.support.failover import ReplicatedRedis
from tests.support.processes import is_running, wait_for

CHUNKS = list(range(12))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {"lease_seconds": 1.5, "max_attempts": 1, "api_keys": "ann:ann,bo:bo"}
    with Cluster(tmp_path_factory.mktemp("recovery"), **settings) as cluster:
        cluster.server = cluster.api()
        yield cluster


@pytest.fixture
def api(cluster):
    with Api(cluster.server.url, "ann") as api:
        yield api


@pytest.fixture
def job(api, trace, gate):
    """It waits in its third chunk."""
    return api.submit(rigged(chunks=len(CHUNKS), until=gate, free=2, trace=trace))


def assert_finished_with_one_chunk_repeated_at_most(api, job, trace):
    assert api.ended(job)["result"]["numbers"] == CHUNKS
    assert len(trace.chunks) <= len(CHUNKS) + 1


def test_it_is_ready_only_with_a_worker_and_an_orderly_stop_is_no_attempt(
    cluster, api, job, trace, gate
):
    lost = api.metric("restrap_steps_lost_total")
    assert api.get("/readyz").status_code == 503
    assert api.job(job)["status"] == "queued"
    with cluster.rigged_worker(1) as first:
        trace.reaches(3)
        assert api.get("/readyz").json()["workers"] == 1
        assert first.stop() == 0
    gate.touch()
    assert api.get("/readyz").status_code == 503
    with cluster.rigged_worker(1):
        assert_finished_with_one_chunk_repeated_at_most(api, job, trace)
    assert api.metric("restrap_steps_lost_total") == lost


def test_a_killed_workers_chunks_are_kept(cluster, api, job, trace, gate):
    first = cluster.rigged_worker(1)
    trace.reaches(3)
    family = first.family()
    first.popen.kill()
    gate.touch()
    with cluster.rigged_worker(1):
        assert_finished_with_one_chunk_repeated_at_most(api, job, trace)
    wait_for(lambda: not any(map(is_running, family)))


def test_a_dead_workers_lease_holds_up_no_other_job(cluster, api, trace):
    first = cluster.rigged_worker(1, lease_seconds=600)
    held = api.submit(rigged(fault="long_fit", trace=trace))
    trace.reaches(1)
    first.kill()
    with cluster.rigged_worker(1):
        wait_for(lambda: api.metric("restrap_workers") == 1)
        assert api.ended(api.submit(rigged()))["status"] == "succeeded"
    api.delete(f"/v1/jobs/{held}")


def test_a_frozen_worker_that_wakes_cannot_commit(cluster, api, trace, gate):
    with cluster.rigged_worker(1) as frozen:
        id = api.submit(rigged(until=gate, trace=trace))
        trace.reaches(1)
        for process in frozen.family():
            process.send_signal(signal.SIGSTOP)
        gate.touch()
        with cluster.rigged_worker(1):
            job = api.ended(id)
        for process in frozen.family():
            process.send_signal(signal.SIGCONT)
        wait_for(lambda: "without its lease" in frozen.log or "has ended" in frozen.log)
    assert (job["status"], trace.chunks) == ("succeeded", [0, 0])
    assert api.job(id) == job


def test_while_redis_is_down_the_api_answers_503_and_the_worker_goes_on(cluster, api, trace, gate):
    with cluster.rigged_worker(1, lease_seconds=600) as worker:
        id = api.submit(rigged(chunks=len(CHUNKS), until=gate, trace=trace))
        trace.reaches(1)
        cluster.redis.kill()
        wait_for(lambda: "Waiting for Redis" in worker.log)
        gate.touch()
        for response in (
            api.get(f"/v1/jobs/{id}"),
            api.get("/v1/datasets"),
            api.get("/readyz"),
            api.post("/v1/jobs", json=rigged()),
            api.post("/v1/datasets", content=b"x\n1\n"),
        ):
            assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        assert api.get("/healthz").status_code == 200
        cluster.start_redis()
        assert api.ended(id)["result"]["numbers"] == sorted(trace.chunks) == CHUNKS
        for child in worker.family()[1:]:
            child.kill()
        assert api.ended(api.submit(rigged()))["status"] == "succeeded"
    assert REDIS_PASSWORD not in worker.log + cluster.server.log


def test_connecting_again_cuts_off_no_reading_in_another_thread(tmp_path):
    with Cluster(tmp_path) as cluster, ThreadPoolExecutor(3) as pool:
        database = Database(cluster.redis_url)
        readings = [pool.submit(database.records, [key("none")] * 50) for _ in range(300)]
        for reading in readings[::5]:
            reading.result()
            database._connect()
        assert all(each.result() == [{}] * 50 for each in readings)


def test_after_a_failover_the_api_and_the_worker_follow_the_address(tmp_path, trace, gate):
    with ReplicatedRedis(tmp_path) as redis, Cluster(tmp_path, redis_url=redis.url) as cluster:
        api, worker = cluster.api().api, cluster.rigged_worker(1)
        id = api.submit(rigged(chunks=len(CHUNKS), until=gate, trace=trace))
        trace.reaches(1)
        redis.fail_over()
        gate.touch()
        assert api.ended(api.submit(rigged()))["status"] == "succeeded"
        assert api.ended(id)["result"]["numbers"] == sorted(trace.chunks) == CHUNKS
        assert worker.popen.poll() is None


def test_a_full_redis_takes_no_job_but_finishes_and_deletes_those_that_it_has(
    cluster, api, trace, gate
):
    with cluster.rigged_worker(1), cluster.admin() as redis:
        ids = [api.submit(rigged(chunks=2, until=gate, trace=trace)) for _ in range(2)]
        trace.reaches(1)
        redis.config_set("maxmemory", 1)
        try:
            for response in (api.get("/readyz"), api.post("/v1/jobs", json=rigged())):
                assert (response.status_code, "maxmemory" in response.text) == (503, True)
            gate.touch()
            assert {api.ended(id)["status"] for id in ids} == {"succeeded"}
            assert api.delete(f"/v1/jobs/{ids[0]}").status_code == 204
            assert api.get("/v1/jobs?kind=jackknife&limit=1").json()["items"][0]["id"] == ids[1]
        finally:
            redis.config_set("maxmemory", 0)
        assert api.get("/readyz").status_code == 200


def test_an_acl_may_forbid_the_channel_and_any_other_refusal_is_named(cluster, api):
    with cluster.admin() as redis:
        try:
            redis.execute_command("ACL SETUSER team resetchannels")
            assert (
                api.post(f"/v1/jobs/{api.submit(rigged())}/cancel").json()["status"] == "cancelled"
            )
            redis.execute_command("ACL SETUSER team -evalsha")
            assert "ACL" in api.get("/readyz").json()["detail"]
        finally:
            redis.execute_command("ACL SETUSER team &restrap:* +@all")


def test_spawned_children_run_jobs_and_end_a_step_that_hangs(cluster, api):
    with cluster.rigged_worker(1, start_method="spawn", max_step_seconds=0.5) as worker:
        assert any("spawn_main" in " ".join(each.cmdline()) for each in worker.family())
        patient = rigged(chunks=2, seconds=0.8, timeout_seconds=600)
        assert api.ended(api.submit(patient))["result"]["numbers"] == [0, 1]
        error = api.ended(api.submit(rigged(fault="long_fit")))["error"]
        assert (error["code"], "past 0.5 s" in error["detail"]) == ("timeout", True)


def test_one_owners_queue_holds_up_no_other_owner(cluster, api):
    with Api(cluster.server.url, "bo") as bo:
        many, one = [api.submit(rigged()) for _ in range(20)], bo.submit(rigged())
        with cluster.rigged_worker(1):
            first, *others = (Job(**job) for job in (bo.ended(one), *map(api.ended, many)))
    assert first.started_at <= others[1].started_at


def test_a_job_stays_with_its_code_while_that_runs_and_then_starts_again(cluster, api, trace, gate):
    with cluster.rigged_worker(1, code="old") as old, cluster.rigged_worker(1, code="new") as new:
        # A worker's code counts as running only from its first heartbeat.
        wait_for(lambda: api.get("/readyz").json().get("workers") == 2)
        id = api.submit(rigged(chunks=len(CHUNKS), seconds=0.05, until=gate, free=8, trace=trace))
        trace.reaches(9)
        first = old if trace.pids[0] in [each.pid for each in old.family()] else new
        pids = {each.pid for each in first.family()}
        assert set(trace.pids) <= pids
        first.stop()
        gate.touch()
        assert api.ended(id)["result"]["numbers"] == CHUNKS
    runs = zip(trace.chunks, trace.pids, strict=True)
    assert [chunk for chunk, runner in runs if runner not in pids] == CHUNKS


def test_an_upgrade_never_reads_the_parts_that_a_killed_release_left(
    cluster, api, job, trace, gate
):
    old = cluster.rigged_worker(1, code="outdated")
    trace.reaches(3)
    old.kill()
    begun = len(trace.chunks)
    wait_for(lambda: 0 < api.job(job)["progress"] < 1)
    gate.touch()
    with cluster.rigged_worker(1):
        assert api.ended(job)["result"]["numbers"] == CHUNKS
    assert trace.chunks[begun:] == CHUNKS


def test_any_change_to_the_source_is_a_new_code_version(tmp_path, monkeypatch):
    monkeypatch.setattr(restrap, "__file__", str(tmp_path / "__init__.py"))
    (tmp_path / "core").mkdir()
    versions = []
    for source in ("DRAWS = 999", "DRAWS = 1999", "DRAWS = 999"):
        (tmp_path / "core" / "draws.py").write_text(source)
        versions.append(code_version.__wrapped__())
    assert versions[0] == versions[2] != versions[1]
