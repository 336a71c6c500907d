"""What survives when a worker or Redis goes away. The chunks' trace shows what was run again."""

import signal

import pytest

import restrap
from restrap.jobs.leases import code_version
from tests.support.cluster import REDIS_PASSWORD, Cluster, rigged
from tests.support.processes import is_running, wait_for

CHUNKS = list(range(12))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("recovery"), lease_seconds=1.5, max_attempts=1) as cluster:
        cluster.server = cluster.api()
        yield cluster


@pytest.fixture
def api(cluster):
    return cluster.server.api


@pytest.fixture
def job(api, trace):
    return api.submit(rigged(chunks=len(CHUNKS), seconds=0.1, trace=trace))


def assert_finished_with_one_chunk_repeated_at_most(api, job, trace):
    assert api.ended(job)["result"]["numbers"] == CHUNKS
    assert len(trace.chunks) <= len(CHUNKS) + 1


def test_it_is_ready_only_with_a_worker_and_an_orderly_stop_is_no_attempt(cluster, api, job, trace):
    assert api.get("/readyz").status_code == 503
    assert api.job(job)["status"] == "queued"
    with cluster.rigged_worker(1) as first:
        trace.reaches(3)
        assert api.get("/readyz").json()["workers"] == 1
        assert first.stop() == 0
    assert api.get("/readyz").status_code == 503
    with cluster.rigged_worker(1):
        assert_finished_with_one_chunk_repeated_at_most(api, job, trace)
    assert api.metric("restrap_steps_lost_total") == 0


def test_a_killed_workers_chunks_are_kept(cluster, api, job, trace):
    first = cluster.rigged_worker(1)
    trace.reaches(3)
    family = first.family()
    first.popen.kill()
    with cluster.rigged_worker(1):
        assert_finished_with_one_chunk_repeated_at_most(api, job, trace)
    assert not any(map(is_running, family))


def test_a_dead_workers_lease_holds_up_no_other_job(tmp_path, trace):
    with Cluster(tmp_path, lease_seconds=600) as cluster:
        api, first = cluster.api().api, cluster.rigged_worker(1)
        api.submit(rigged(fault="long_fit", trace=trace))
        trace.reaches(1)
        first.kill()
        cluster.rigged_worker(1)
        wait_for(lambda: api.metric("restrap_workers") == 1)
        assert api.ended(api.submit(rigged()))["status"] == "succeeded"


def test_a_frozen_worker_that_wakes_cannot_commit(cluster, api, trace):
    with cluster.rigged_worker(1) as frozen:
        id = api.submit(rigged(seconds=1, trace=trace))
        trace.reaches(1)
        for process in frozen.family():
            process.send_signal(signal.SIGSTOP)
        with cluster.rigged_worker(1):
            job = api.ended(id)
        for process in frozen.family():
            process.send_signal(signal.SIGCONT)
        wait_for(lambda: "without its lease" in frozen.log or "has ended" in frozen.log)
    assert (job["status"], trace.chunks) == ("succeeded", [0, 0])
    assert api.job(id) == job


def test_while_redis_is_down_the_api_answers_503_and_nothing_is_lost(cluster, api, job, trace):
    worker = cluster.rigged_worker(1)
    trace.reaches(3)
    cluster.redis.kill()
    assert worker.popen.wait(20) == 1
    for response in (
        api.get(f"/v1/jobs/{job}"),
        api.get("/v1/datasets"),
        api.get("/readyz"),
        api.post("/v1/jobs", json=rigged()),
        api.post("/v1/datasets", content=b"x\n1\n"),
    ):
        assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    assert api.get("/healthz").status_code == 200
    assert REDIS_PASSWORD not in worker.log + cluster.server.log
    cluster.start_redis()
    with cluster.rigged_worker(1):
        assert_finished_with_one_chunk_repeated_at_most(api, job, trace)


def test_a_job_stays_with_its_code_while_that_runs_and_then_starts_again(cluster, api, trace):
    with cluster.rigged_worker(1, code="old") as old, cluster.rigged_worker(1, code="new") as new:
        # A worker's code counts as running only from its first heartbeat.
        wait_for(lambda: api.get("/readyz").json().get("workers") == 2)
        id = api.submit(rigged(chunks=len(CHUNKS), seconds=0.2, trace=trace))
        trace.reaches(5)
        (pid,) = set(trace.pids)
        (old if pid == old.family()[1].pid else new).stop()
        assert api.ended(id)["result"]["numbers"] == CHUNKS
    runs = zip(trace.chunks, trace.pids, strict=True)
    assert [chunk for chunk, runner in runs if runner != pid] == CHUNKS


def test_an_upgrade_never_reads_the_parts_that_a_killed_release_left(cluster, api, job, trace):
    old = cluster.rigged_worker(1, code="outdated")
    trace.reaches(3)
    old.kill()
    begun = len(trace.chunks)
    assert 0 < api.job(job)["progress"] < 1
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
