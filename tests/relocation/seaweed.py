"""SeaweedFS, a real S3 server, installed from conda-forge and run on loopback."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

from filelock import FileLock

from tests.support.needs import IS_WINDOWS, PROJECT, need, need_module

KEY, SECRET = "TESTKEYID", "test-secret-that-is-never-printed"
DOMAIN = "obs.test"
"""The server takes what stands before this in a Host header for the bucket."""
_PACKAGE = "seaweedfs=4.18"
_HOME = PROJECT / ".tools" / "seaweedfs"
# Each port has a twin this much higher, for gRPC.
_TWIN = 10_000


def s3_client(endpoint):
    config = need_module("botocore.config").Config(
        request_checksum_calculation="when_required",
        retries={"total_max_attempts": 1},
        max_pool_connections=16,
    )
    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
    client = need_module("boto3").client("s3", "us-east-1", endpoint_url=endpoint, config=config, **keys)
    # With this header, an empty upload makes botocore 1.36 hang on the next upload, in whichever test that is.
    client.meta.events.unregister("before-call.s3", need_module("botocore.handlers").add_expect_header)
    return client


@contextmanager
def running_seaweed(folder):
    """Yield the endpoint of a new server that has the bucket `data`."""
    # Wine would start the server, but could not stop it.
    need(not IS_WINDOWS, "the S3 server, which is a Linux program")
    need_module("boto3")
    program = _installed()
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(
        json.dumps({"identities": [{**identity, "actions": ["Admin", "Read", "Write", "List"]}]})
    )
    with ExitStack() as stack:
        # Test processes take turns, so that two do not choose the same free ports.
        with FileLock(_HOME.with_suffix(".ports")):
            master, volume, filer, s3 = _free_ports(4)
            command = [
                program, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
                f"-master.port={master}", f"-volume.port={volume}", f"-filer.port={filer}", "-s3", f"-s3.port={s3}",
                "-s3.port.iceberg=0", "-s3.iam=false", "-s3.config=s3.json", "-master.volumeSizeLimitMB=256",
                "-volume.max=100", "-volume.preStopSeconds=0", f"-s3.domainName={DOMAIN}",
            ]  # fmt: skip
            log = stack.enter_context((folder / "log").open("wb"))
            server = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
            # It takes 25 seconds to stop of its own accord.
            stack.callback(server.kill)
            _wait_until_it_stores(f"http://127.0.0.1:{s3}", server, folder / "log")
        yield f"http://127.0.0.1:{s3}"


def _installed():
    program = _HOME / "bin" / "weed"
    _HOME.parent.mkdir(exist_ok=True)
    with FileLock(_HOME.with_suffix(".lock")):
        if not (_HOME / "installed").exists():
            need(shutil.which("micromamba"), "micromamba, to install SeaweedFS")
            shutil.rmtree(_HOME, ignore_errors=True)
            command = [
                "micromamba",
                "create",
                "-qy",
                "-p",
                _HOME,
                "--override-channels",
                "-c",
                "conda-forge",
                _PACKAGE,
            ]
            done = subprocess.run(command, capture_output=True, text=True)
            need(done.returncode == 0, f"{_PACKAGE} from conda-forge: {done.stderr[-300:]}")
            (_HOME / "installed").touch()
    return program


def _free_ports(count):
    """Ports whose twins are free too, all below those that the system hands out."""
    ports = []
    for port in range(18_000, 22_000):
        try:
            for candidate in (port, port + _TWIN):
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", candidate))
        except OSError:
            continue
        ports.append(port)
        if len(ports) == count:
            break
    return ports


def _wait_until_it_stores(endpoint, server, log):
    errors = need_module("botocore.exceptions")
    client, deadline = s3_client(endpoint), time.monotonic() + 90
    while True:
        try:
            if not client.list_buckets().get("Buckets"):
                client.create_bucket(Bucket="data")
            client.put_object(Bucket="data", Key="ready", Body=bytes(4096))
            return
        except (errors.BotoCoreError, errors.ClientError):
            assert server.poll() is None, log.read_text()[-2000:]
            assert time.monotonic() < deadline, log.read_text()[-2000:]
            time.sleep(0.2)
