"""Workers that share only Redis and a bucket, on a real S3 server (SeaweedFS)."""

import json
import shutil
import socket
from contextlib import ExitStack, suppress

import httpx
import numpy as np
import polars as pl
import pytest
from obstore.store import S3Store

import restrap
from tests.support.cluster import Cluster
from tests.support.processes import Process, wait_for

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not on PATH.")

KEY, SECRET = "test-key", "test-secret"
SERVERS = ("master", "volume", "filer", "s3")


def free_ports(names):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        return {name: each.getsockname()[1] for name, each in zip(names, held, strict=True)}


@pytest.fixture
def endpoint(tmp_path):
    """The address of an S3 server that has the bucket `restrap`."""
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = free_ports([f"{server}.port{grpc}" for server in SERVERS for grpc in ("", ".grpc")])
    options = ports | {
        "dir": tmp_path,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
    weed = Process(command, tmp_path / "weed.log", cwd=tmp_path)

    def has_bucket():
        assert weed.popen.poll() is None, weed.log
        with suppress(httpx.TransportError), httpx.Client(trust_env=False) as client:
            client.get(f"http://127.0.0.1:{ports['s3.port']}/status")
            made = client.post(f"http://127.0.0.1:{ports['filer.port']}/buckets/restrap/")
            return made.is_success

    try:
        wait_for(has_bucket, 120, "SeaweedFS")
        yield f"http://127.0.0.1:{ports['s3.port']}"
    finally:
        weed.kill()


def test_two_workers_with_separate_folders_finish_one_job(endpoint, tmp_path):
    table = {"x": np.random.default_rng(0).lognormal(size=50_000)}
    spec = {"kind": "bootstrap", "statistics": ["mean(x)"], "resamples": 100_000}
    access = {"access_key_id": KEY, "secret_access_key": SECRET, "region": "us-east-1"}
    bucket = S3Store("restrap", endpoint=endpoint, client_options={"allow_http": True}, **access)
    with Cluster(tmp_path, storage_url="s3://restrap/team") as cluster:
        variables = access | {"endpoint": endpoint, "allow_http": "true"}
        cluster.environment |= {f"AWS_{name.upper()}": value for name, value in variables.items()}
        for name in ("one", "two"):
            (tmp_path / name).mkdir()
            cluster.worker(1, cwd=tmp_path / name, scratch_dir=tmp_path / name)
        api = cluster.api().ready().api
        wait_for(lambda: api.metric("restrap_workers") == 2, 200, "both workers")

        dataset = api.upload(table)
        id = api.submit(spec | {"dataset": dataset})
        wait_for(lambda: api.metric("restrap_workers_busy") == 2, what="both to take a chunk")
        local = restrap.compute(spec, table)
        assert api.ended(id)["result"] == local.result.model_dump()
        replicates = api.get(f"/v1/jobs/{id}/tables/replicates", params={"format": "parquet"})
        assert pl.read_parquet(replicates.content).equals(local.tables["replicates"]())
        assert api.metric("restrap_steps_lost_total") == 0
        assert cluster.files() == []

        def stored():
            return {file["path"].rpartition("/")[2] for file in bucket.list("team").collect()}

        assert {"table.parquet", "result.json", "replicates.parquet"} <= stored()
        api.delete(f"/v1/jobs/{id}")
        api.delete(f"/v1/datasets/{dataset}")
        wait_for(lambda: stored() == {"restrap-format"}, what="the files to be deleted")
