"""A real S3 server on loopback (SeaweedFS)."""

import json
import socket
from contextlib import ExitStack, contextmanager, suppress

import httpx

from tests.support.processes import Process, wait_for

SECRET = "test-secret"
RIGHTS = {"admin": ["Admin"], "cannot-list": ["Read", "Write"]}
SERVERS = ("master", "volume", "filer", "s3")


def free_ports(names):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        return {name: each.getsockname()[1] for name, each in zip(names, held, strict=True)}


def aws_variables(endpoint, key="admin"):
    access = {"access_key_id": key, "secret_access_key": SECRET, "region": "us-east-1"}
    given = access | {"endpoint": endpoint, "allow_http": "true"}
    return {f"AWS_{name.upper()}": value for name, value in given.items()}


@contextmanager
def s3_server(folder):
    """The address of an S3 server that has the bucket `restrap`."""
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
        for key, actions in RIGHTS.items()
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    ports = free_ports([f"{server}.port{grpc}" for server in SERVERS for grpc in ("", ".grpc")])
    options = ports | {
        "dir": folder,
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
    weed = Process(command, folder / "weed.log", cwd=folder)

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
