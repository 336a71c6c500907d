"""What becomes of jobs that are slow, stuck, greedy or broken. Real Redis, real Celery."""

import json
import shutil
import signal
from collections import deque
from contextlib import contextmanager, suppress

import psutil
import pytest

from restrap.jobs.models import JobPage
from tests.support.cluster import Cluster, rigged
from tests.support.processes import is_running, wait_for


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("running")
    with Cluster(folder, max_memory_bytes="450MiB", max_active_jobs=8, lease_seconds=1) as cluster:
        cluster.server = cluster.api()
        cluster.workers = cluster.rigged_worker(2)
        yield cluster


@pytest.fixture
def api(cluster):
    yield cluster.server.api
    for job in cluster.server.api.get("/v1/jobs").json()["items"]:
        cluster.server.api.delete(f"/v1/jobs/{job['id']}")


@contextmanager
def frozen(worker):
    """The parent stops first, since it may be replacing the children of an earlier test."""

    def send(processes, number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    worker.popen.send_signal(signal.SIGSTOP)
    send(family := worker.family(), signal.SIGSTOP)
    try:
        yield
    finally:
        send(reversed(family), signal.SIGCONT)


def test_chunks_are_shared_out_run_once_and_merged_in_order(api, trace, gate):
    id = api.submit(rigged(chunks=6, rounds=3, until=gate, trace=trace))
    trace.reaches(2)
    gate.touch()
    assert api.ended(id)["result"]["numbers"] == sorted(trace.chunks) == list(range(18))
    assert len(set(trace.pids)) >= 2


def test_rounds_of_one_chunk_are_kept_as_they_go(api, trace):
    steps = api.metric("restrap_steps_total")
    job = api.ended(api.submit(rigged(rounds=8, seconds=0.1, trace=trace)))
    assert job["result"]["numbers"] == trace.chunks == list(range(8))
    assert api.metric("restrap_steps_total") > steps + 1


def test_a_short_job_is_one_step(api):
    steps = api.metric("restrap_steps_total")
    api.ended(api.submit(rigged()))
    assert api.metric("restrap_steps_total") == steps + 1


def test_parts_pass_through_storage_and_are_cleared_away(api, cluster):
    id = api.submit(rigged(chunks=4, size=100_000))
    assert api.ended(id)["result"]["numbers"] == [0, 1, 2, 3]
    kept = {"request.jsonl", "ending.json", "result.json", "rows.parquet"}
    wait_for(lambda: not (cluster.storage / "jobs" / id / "work").exists())
    assert {path.name for path in cluster.files() if id in path.parts} >= kept
    assert api.delete(f"/v1/jobs/{id}").status_code == 204
    wait_for(lambda: not cluster.files())


def test_a_short_job_passes_long_ones(api, trace):
    long = [api.submit(rigged(chunks=1000, seconds=0.2, trace=trace)) for _ in range(2)]
    trace.reaches(2)
    assert api.ended(api.submit(rigged()))["status"] == "succeeded"
    assert [api.job(id)["status"] for id in long] == ["running", "running"]


def test_a_stream_of_short_jobs_does_not_starve_a_long_one(api, tmp_path):
    """Each short job is replaced before it may end, so some are always waiting."""
    long = api.submit(rigged(chunks=6, seconds=0.3))
    flying = deque()
    for gate in (tmp_path / str(number) for number in range(600)):
        flying.append((gate, api.submit(rigged(until=gate, seconds=0.05))))
        if len(flying) > 4:
            oldest, id = flying.popleft()
            oldest.touch()
            api.ended(id)
        if api.job(long)["status"] == "succeeded":
            return
    pytest.fail("The long job starved.")


def test_slow_fits_hold_up_no_quick_job_even_once_one_has_the_spare_process(api, trace):
    slow = [api.submit(rigged(fault="long_fit", trace=trace)) for _ in range(3)]
    trace.reaches(3)
    children = list(map(psutil.Process, trace.pids))
    assert api.metric("restrap_workers_busy") == api.metric("restrap_workers") == 2
    assert api.ended(api.submit(rigged()))["status"] == "succeeded"
    assert {api.job(id)["status"] for id in slow} == {"running"}
    assert sorted(map(is_running, children)) == [False, True, True]


def test_a_frozen_process_loses_its_step(api, trace, gate):
    id = api.submit(rigged(until=gate, trace=trace))
    trace.reaches(1)
    psutil.Process(trace.pids[0]).suspend()
    gate.touch()
    wait_for(lambda: api.job(id)["status"] == "succeeded")
    assert trace.chunks == [0, 0]


def test_a_job_whose_parts_are_lost_starts_again(api, cluster, trace, gate):
    id = api.submit(rigged(chunks=2, until=gate, trace=trace))
    trace.reaches(2)
    children = list(map(psutil.Process, trace.pids))
    shutil.rmtree(cluster.storage / "jobs" / id / "work")
    children[0].kill()
    wait_for(lambda: not is_running(children[0]))
    children[1].kill()
    wait_for(lambda: not is_running(children[1]))
    gate.touch()
    assert api.ended(id)["result"]["numbers"] == [0, 1]


def test_lost_or_damaged_files_hurt_only_their_own_job(api, cluster):
    large = rigged() | {"data": {"x": list(range(20_000))}}
    gone, cut, whole = (api.ended(api.submit(large))["id"] for _ in range(3))
    shutil.rmtree(cluster.storage / "jobs" / gone)
    for path in [path for path in cluster.files() if cut in path.parts]:
        path.write_bytes(path.read_bytes()[:-9])
    for query in ("", "results=true"):
        items = JobPage.model_validate_json(api.get(f"/v1/jobs?{query}").content).items
        errors = [(job.id, job.error and job.error.code) for job in items]
        assert errors == [(whole, None), (cut, "missing_file"), (gone, "missing_file")]
    assert whole in api.get("/v1/jobs?kind=jackknife").text
    wait_for(lambda: {api.get(f"/v1/jobs/{id}").status_code for id in (gone, cut)} == {404})
    assert api.job(whole)["spec"]["data"] == large["data"]


def test_redis_never_sees_a_users_data_and_keeps_little_for_an_ended_job(api, cluster):
    secret = "Quetzalcoatl"
    spec = rigged(chunks=3, **{f"{secret}{number}": secret * 9 for number in range(28)})
    spec["data"] = {"x": list(range(3000)), secret: [secret] * 3000}
    changes = [{}, {"labels": spec["labels"] | {"fault": "refusal"}}]
    changes += [{"labels": spec["labels"] | {"seconds": "600"}, "timeout_seconds": 0.1}]
    with cluster.admin() as redis:
        for number, change in enumerate(changes):
            key = {"Idempotency-Key": f"{secret}{number}"}
            id = api.ended(api.post("/v1/jobs", json=spec | change, headers=key).json()["id"])["id"]
            # Its entries in the shared sets take about 450 more.
            assert sum(map(redis.memory_usage, redis.keys(f"*{id}*"))) < 1000
    log = b"".join(cluster.redis_files())
    assert id.encode() in log
    assert not [word for word in (secret, "mean(x)", "is no good") if word.encode() in log]


def test_a_chunk_may_outlast_its_lease(api, trace):
    job = api.ended(api.submit(rigged(seconds=1.4, trace=trace)))
    assert (job["status"], trace.chunks) == ("succeeded", [0])


@pytest.mark.parametrize("way", ["cancel", "delete"])
def test_stopping_a_job_frees_the_core_even_inside_a_long_fit(api, trace, way):
    id = api.submit(rigged(fault="long_fit", trace=trace))
    trace.reaches(1)
    child = psutil.Process(trace.pids[0])
    if way == "cancel":
        assert api.post(f"/v1/jobs/{id}/cancel").json()["status"] == "cancelled"
    else:
        assert api.delete(f"/v1/jobs/{id}").status_code == 204
    wait_for(lambda: not is_running(child))
    assert api.ended(api.submit(rigged(chunks=4)))["status"] == "succeeded"


def test_a_timeout_fails_the_job_and_frees_the_core(api, trace):
    id = api.submit(rigged(timeout_seconds=1, fault="long_fit", trace=trace))
    error = api.ended(id)["error"]
    assert error["code"] == "timeout"
    assert "timeout_seconds" in error["detail"]
    wait_for(lambda: not any(map(psutil.pid_exists, trace.pids)))


@pytest.mark.parametrize("fault", ["memory", "subprocess"])
def test_a_job_that_takes_too_much_memory_fails_alone(api, fault):
    other = api.submit(rigged(chunks=10, seconds=0.1))
    error = api.ended(api.submit(rigged(fault=fault)))["error"]
    assert error["code"] == "out_of_memory"
    assert "450 MiB" in error["detail"]
    assert api.ended(other)["result"]["numbers"] == list(range(10))


def test_a_job_that_kills_its_worker_is_tried_three_times(api, trace):
    job = api.ended(api.submit(rigged(fault="crash", trace=trace)))
    assert (job["error"]["code"], trace.chunks) == ("worker_lost", [0, 0, 0])


def test_a_refusal_in_a_worker_reaches_the_user(api):
    job = api.ended(api.submit(rigged(chunks=3, fault="refusal")))
    assert (job["status"], job["result"]) == ("failed", None)
    assert (job["error"]["status"], job["error"]["field"]) == (422, "statistics")
    assert api.get(f"/v1/jobs/{job['id']}/tables/rows").status_code == 409


def test_a_bug_fails_the_job_and_is_logged_under_its_id(api, cluster):
    id = api.submit(rigged(fault="bug"))
    assert api.ended(id)["error"]["code"] == "internal_error"
    (line,) = (line for line in cluster.workers.log_lines() if line.get("job") == id)
    assert "ZeroDivisionError" in line["traceback"]


def test_a_full_queue_answers_429_but_still_honours_a_retry(api, cluster):
    spec, retry = rigged(fault="long_fit"), {"Idempotency-Key": "first"}
    first = api.post("/v1/jobs", json=spec, headers=retry).json()["id"]
    for _ in range(7):
        api.submit(spec)
    refused = api.post("/v1/jobs", json=spec | {"data": {"x": list(range(20_000))}})
    assert (refused.status_code, refused.json()["code"]) == (429, "queue_full")
    assert int(refused.headers["Retry-After"]) > 0
    assert api.post("/v1/jobs", json=spec, headers=retry).json()["id"] == first
    jobs = cluster.storage / "jobs"
    wait_for(lambda: len(list(jobs.iterdir())) == 8, what="the refused job's files to be deleted")


def test_deleting_a_dataset_spares_the_jobs_that_wait_for_it(api, cluster):
    dataset = api.upload({"x": [1, 2, 39]})
    with frozen(cluster.workers):
        id = api.submit(rigged(dataset=dataset))
        assert api.delete(f"/v1/datasets/{dataset}").status_code == 204
        litter = api.submit(rigged())
        api.delete(f"/v1/jobs/{litter}")
        wait_for(lambda: not (cluster.storage / "jobs" / litter).exists())
        assert api.job(id)["status"] == "queued"
    assert api.ended(id)["result"]["total"] == 42
    wait_for(lambda: not any((cluster.storage / "datasets").iterdir()))


def test_what_a_killed_process_wrote_for_a_deleted_job_is_cleared_away(api, cluster, trace):
    id = api.submit(rigged(fault="long_fit", trace=trace))
    trace.reaches(1)
    folder = cluster.storage / "jobs" / id
    with frozen(cluster.workers), cluster.admin() as redis:
        api.delete(f"/v1/jobs/{id}")
        wait_for(lambda: redis.zscore("restrap:garbage", f"jobs/{id}") is None)
        (folder / "late").mkdir(parents=True)
    wait_for(lambda: not folder.exists())


def test_events_follow_the_progress_to_the_end(api, gate):
    id, events = api.submit(rigged(chunks=10, until=gate, free=2)), []
    with api.stream("GET", f"/v1/jobs/{id}/events") as stream:
        assert stream.headers["Content-Type"].startswith("text/event-stream")
        for line in filter(lambda line: line.startswith("data:"), stream.iter_lines()):
            events.append(json.loads(line[5:]))
            if events[-1]["progress"]:
                gate.touch()
    shares = [event["progress"] for event in events]
    assert shares == sorted(shares)
    assert any(0 < share < 1 for share in shares)
    assert events[-1] == {"id": id, "status": "succeeded", "progress": 1}


def test_a_wait_that_runs_out_gives_the_job_as_it_stands(api):
    spec = rigged(fault="long_fit")
    accepted = api.post("/v1/jobs", json=spec, headers={"Prefer": "wait=0.2"})
    assert (accepted.status_code, accepted.json()["result"]) == (202, None)
    address = accepted.headers["Location"]
    wait_for(lambda: api.get(address).json()["status"] == "running")
    seen = {"If-None-Match": api.get(address).headers["ETag"], "Prefer": "wait=0.2"}
    assert api.get(address, headers=seen).status_code == 304


def test_a_wait_with_an_etag_ends_at_the_next_change(api, trace):
    id = api.submit(rigged(chunks=1000, seconds=0.2, trace=trace))
    trace.reaches(1)
    before = api.get(f"/v1/jobs/{id}")
    seen = {"If-None-Match": before.headers["ETag"], "Prefer": "wait=60"}
    after = api.get(f"/v1/jobs/{id}", headers=seen)
    assert after.json()["status"] == "running"
    assert after.headers["ETag"] != before.headers["ETag"]


def test_killing_idle_children_costs_no_capacity(api, cluster, trace):
    wait_for(lambda: api.metric("restrap_workers_busy") == 0)
    for _ in range(3):
        for child in cluster.workers.family()[1:]:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        assert api.ended(api.submit(rigged()))["status"] == "succeeded"
    api.submit(rigged(chunks=2, fault="long_fit", trace=trace))
    trace.reaches(2)
