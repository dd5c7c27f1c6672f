"""Endpoints, keys, TLS, and the requests that real OBS demands. Nothing here leaves this machine."""

import base64
import hashlib
import shutil
import socket
import ssl
import subprocess
import sys

import pytest

from mrtool._util.display import MIB
from mrtool.relocation.api import fetch, relocate
from mrtool.storage import requests
from mrtool.storage.base import StorageError
from mrtool.storage.bucket import BucketStore
from mrtool.storage.connection import Access
from mrtool.storage.urls import Url
from tests.relocation.helpers import assert_sound, visible, write_blobs
from tests.relocation.relay import Answer, running_relay
from tests.relocation.seaweed import DOMAIN, KEY, SECRET
from tests.support.files import snapshot, write_set
from tests.support.needs import need, need_module

OBS = "obs.cn-north-4.myhuaweicloud.com"


class CapturedError(Exception):
    """Carries a request that was about to be sent."""


@pytest.fixture
def first_request(monkeypatch, tmp_path):
    """Returns the request that a download would begin with. The code that sends is replaced."""

    def capture(_session, request):
        raise CapturedError(request)

    monkeypatch.setattr(need_module("botocore.httpsession").URLLib3Session, "send", capture)
    # botocore would wrap any other error.
    monkeypatch.setattr("botocore.endpoint.Endpoint._send", capture)

    def run(url, variables=(), **options):
        for name, value in {"AccessKeyID": KEY, "SecretAccessKey": SECRET, **dict(variables)}.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(CapturedError) as captured:
            fetch(url, tmp_path, **options)
        return captured.value.args[0]

    return run


@pytest.mark.parametrize(
    ("scheme", "variables", "start"),
    [
        ("obs", {"OBS_ENDPOINT": f"https://{OBS}/\r"}, f"https://bucket.{OBS}/?"),
        ("obs", {"S3_ENDPOINT": OBS, "S3_VERIFY_SSL": "0"}, f"https://bucket.{OBS}/?"),
        ("s3", {"S3_ENDPOINT": OBS, "S3_USE_HTTPS": "0"}, f"http://bucket.{OBS}/?"),
        ("obs", {"OBS_ENDPOINT": "store.example:8443"}, "https://bucket.store.example:8443/?"),
        ("obs", {"OBS_ENDPOINT": "http://127.0.0.1:9000"}, "http://127.0.0.1:9000/bucket?"),
        (
            "s3",
            {"AWS_ENDPOINT_URL": "https://store.example", "OBS_ENDPOINT": OBS},
            "https://store.example/bucket?",
        ),
    ],
)
def test_addressing(first_request, scheme, variables, start):
    assert first_request(f"{scheme}://bucket/v1/", variables).url == f"{start}prefix=v1%2F"


@pytest.mark.parametrize(
    ("endpoint", "style", "start", "host"),
    [
        (OBS, None, f"https://{OBS}/?", f"my.data.{OBS}"),
        (f"{OBS}:443", None, f"https://{OBS}:443/?", f"my.data.{OBS}"),
        (f"{OBS}:8443/base", None, f"https://{OBS}:8443/base/?", f"my.data.{OBS}:8443"),
        (f"http://{OBS}", None, f"http://my.data.{OBS}/?", None),
        (OBS, "path", f"https://{OBS}/my.data?", None),
        ("store.example", None, "https://store.example/my.data?", None),
        ("store.example", "virtual", "https://store.example/?", "my.data.store.example"),
        ("127.0.0.1:9000", "virtual", "https://127.0.0.1:9000/my.data?", None),
    ],
)
def test_addressing_of_a_name_with_a_dot(first_request, tmp_path, endpoint, style, start, host):
    (tmp_path / "config").write_text(f"[default]\ns3 =\n  addressing_style = {style}\n" if style else "")
    request = first_request(
        "obs://my.data/v1/", {"AWS_CONFIG_FILE": str(tmp_path / "config")}, endpoint=endpoint
    )
    assert request.url == f"{start}prefix=v1%2F"
    assert request.headers.get("Host") == (host and host.encode())


def test_the_addressing_style_can_be_set(first_request, tmp_path):
    (tmp_path / "config").write_text("[default]\ns3 =\n  addressing_style = path\n")
    request = first_request("obs://bucket/", {"AWS_CONFIG_FILE": str(tmp_path / "config")}, endpoint=OBS)
    assert request.url.startswith(f"https://{OBS}/bucket?")


def test_obs_keys_come_first_and_sign_for_the_endpoints_region(first_request):
    variables = {
        "OBS_ACCESS_KEY_ID": "FIRST", "OBS_SECRET_ACCESS_KEY": "s", "OBS_SECURITY_TOKEN": "token",
        "AWS_ACCESS_KEY_ID": "LAST", "AWS_SECRET_ACCESS_KEY": "s", "AWS_DEFAULT_REGION": "eu-west-1",
    }  # fmt: skip
    headers = first_request("obs://bucket/", variables, endpoint=OBS).headers
    key, _, region, *_ = headers["Authorization"].decode().partition("Credential=")[2].split("/")
    assert (key, region, headers["X-Amz-Security-Token"]) == ("FIRST", "cn-north-4", b"token")
    assert b"Credential=LAST/" in first_request("s3://bucket/", variables).headers["Authorization"]


@pytest.mark.parametrize(
    ("url", "options", "words"),
    [
        ("obs://bucket/v1/", [], "needs an endpoint"),
        ("obs://", [], "bucket's name"),
        (f"obs://{KEY}:{SECRET}@bucket/", [], "no keys"),
        (f"obs://{KEY}:{SECRET}@bucket/a.gz", [], "no keys"),
        ("obs://bucket/", ["--endpoint", "http://127.0.0.1:90000"], "not an endpoint"),
        ("obs://bucket/", ["--endpoint", "store..example"], "not an endpoint"),
        ("obs://bucket/a/../b/", [], "relative"),
        ("obs://bucket/a.zip", [], "on a disk"),
        ("obs://bucket/", ["--endpoint", f"https://{KEY}:{SECRET}@{OBS}"], "not an endpoint"),
        ("obs://bucket/", ["--endpoint", OBS, "--ca-bundle", "absent.pem"], "no file absent.pem"),
    ],
)
def test_mistakes_are_caught_before_any_request(cli, first_request, url, options, words):
    message = cli("relocate", url, "cache", *options, code=2).err
    assert words in message
    assert SECRET not in message


def test_requests_are_those_that_obs_takes(tmp_path, bucket):
    write_blobs(tmp_path / "a.mr", 9, MIB)
    relocate(tmp_path / "a.mr", bucket.url)
    relocate(bucket.url, tmp_path / "back", move=True)
    sent = bucket.relay.take()
    assert {request.method for request in sent} == {"GET", "HEAD", "PUT", "POST", "DELETE"}
    for request in sent:
        headers = {name.lower(): value for name, value in request.headers.items()}
        assert "expect" not in headers
        assert not {"list-type", "encoding-type", "delete"} & request.query.keys()
        assert not [
            name for name in headers if "checksum" in name or "trailer" in name or "chunked" in headers[name]
        ]
        if request.method == "PUT":
            assert base64.b64decode(headers["content-md5"]) == hashlib.md5(request.body).digest()


def listing(keys, is_truncated=False):
    items = "".join(f"<Contents><Key>{key}</Key><Size>{size}</Size></Contents>" for key, size in keys.items())
    flag = str(is_truncated).lower()
    return Answer.of(200, f"<ListBucketResult><IsTruncated>{flag}</IsTruncated>{items}</ListBucketResult>")


def test_odd_listings():
    need_module("boto3")
    with running_relay() as relay:
        store = BucketStore(Url.parse("obs://bucket/v1/"), Access(relay.endpoint))
        keys = {
            "v1/": 0,
            "v1/sub": 0,
            "v1/sub/": 0,
            "v1/sub/a%20b": 1,
            "v1/../up": 1,
            "v1//root": 1,
            "v2/a": 1,
        }
        relay.answer = lambda _: listing(keys)
        assert [entry.key for entry in store.entries()] == ["sub/a%20b"]
        relay.answer = lambda _: listing(keys, is_truncated=True)
        with pytest.raises(StorageError, match="does not advance"):
            store.entries()


@pytest.mark.parametrize(
    ("variables", "url", "words"),
    [
        ({"OBS_SECRET_ACCESS_KEY": SECRET + "x"}, "obs://data/", "does not accept the keys"),
        ({"OBS_ACCESS_KEY_ID": "UNKNOWN"}, "obs://data/", "does not accept the keys"),
        ({"OBS_ACCESS_KEY_ID": "", "OBS_SECRET_ACCESS_KEY": ""}, "obs://data/", "none were found"),
        ({}, "obs://absent/", "no bucket absent"),
    ],
)
def test_refusals_are_short_and_not_repeated(cli, tmp_path, bucket, monkeypatch, variables, url, words):
    write_set(tmp_path / "a.mr")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for arguments in (["a.mr", url], [url, "cache"]):
        (line,) = cli("relocate", *arguments, code=1).err.splitlines()
        assert words in line
        assert SECRET not in line
        assert len(bucket.relay.take()) == 1
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer.error(301, "PermanentRedirect"), "another region"),
        (Answer.error(400, "AuthorizationHeaderMalformed"), "another region"),
        (Answer.error(403, "RequestTimeTooSkewed"), "clock"),
        (Answer.error(403, "VirtualHostDomainRequired"), "addressing_style = virtual"),
        (Answer.of(421, ""), "Use a bucket whose name has none"),
        (Answer.of(404, "<html>A web site</html>"), "Check the URL and the endpoint"),
        (Answer.of(200, "Welcome"), "Check the URL and the endpoint"),
        (None, "does not answer"),
    ],
)
def test_wrong_endpoints(cli, answer, words):
    need_module("boto3")
    with running_relay() as relay:
        relay.answer = lambda _: answer
        assert words in cli("relocate", "obs://my.data/", "cache", "--endpoint", relay.endpoint, code=1).err
        assert len(relay.requests) <= 4


@pytest.mark.parametrize("is_listening", [False, True])
def test_a_dead_endpoint(cli, monkeypatch, is_listening):
    need_module("boto3")
    monkeypatch.setattr(requests, "FIRST_ANSWER_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if is_listening:
            silent.listen()
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        message = cli("relocate", "obs://bucket/", "cache", "--endpoint", endpoint, code=1).err
    assert f"{endpoint} does not answer" in message


def tls_for(names):
    """The context of a server whose certificate, ca.pem in the current folder, is for these names."""
    need(shutil.which("openssl"), "the openssl command")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test -addext"
    subprocess.run([*command.split(), f"subjectAltName={names}"], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("ca.pem", "key.pem")
    return context


def test_a_name_with_a_dot_works_under_a_wildcard_certificate(cli, tmp_path, bucket, monkeypatch):
    looked_up, look_up = set(), socket.getaddrinfo

    def on_loopback(host, *arguments):
        looked_up.add(host)
        return look_up("127.0.0.1", *arguments)

    monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
    bucket.client.create_bucket(Bucket="my.data")
    write_blobs(tmp_path / "data/训练 集.mr", 9, MIB)
    with running_relay(bucket.relay.upstream, tls_for(f"DNS:{DOMAIN},DNS:*.{DOMAIN}")) as relay:
        endpoint = f"{DOMAIN}:{relay.server_port}"
        other = f"obs.other.test:{relay.server_port}"
        upload = ["relocate", "data", "obs://my.data/my.data/", "--ca-bundle", "ca.pem", "--endpoint"]
        assert "another host" in cli(*upload, other, code=1).err
        cli(*upload, endpoint)
        stored = bucket.client.list_objects(Bucket="my.data")["Contents"]
        assert [item["Key"] for item in stored] == ["my.data/训练 集.mr", "my.data/训练 集.mr.db"]
        relocate("obs://my.data/my.data/", "back", move=True, endpoint=endpoint, ca_bundle="ca.pem")
    assert visible(tmp_path / "back") == snapshot(tmp_path / "data")
    assert {request.headers["Host"] for request in relay.requests} == {f"my.data.{endpoint}"}
    assert looked_up == {"127.0.0.1", DOMAIN, "obs.other.test"}


def test_tls_is_verified(cli, tmp_path, bucket, monkeypatch):
    context = tls_for("IP:127.0.0.1")
    write_set(tmp_path / "a.mr")
    monkeypatch.setenv("S3_VERIFY_SSL", "0")
    with running_relay(bucket.relay.upstream, context) as relay:
        upload = ["relocate", "a.mr", bucket.url, "--endpoint"]
        assert "--ca-bundle" in cli(*upload, relay.endpoint, code=1).err
        other_name = relay.endpoint.replace("127.0.0.1", "localhost")
        assert "another host" in cli(*upload, other_name, "--ca-bundle", "ca.pem", code=1).err
        assert relay.requests == []
        cli(*upload, relay.endpoint, "--ca-bundle", "ca.pem")
        assert_sound(fetch(bucket.url, "cache", endpoint=relay.endpoint, ca_bundle="ca.pem")[0])
        assert not any("checksum" in str(request.headers).lower() for request in relay.requests)


def test_local_work_needs_no_boto3_and_a_url_says_how_to_get_it(tmp_path):
    write_set(tmp_path / "a.mr")
    script = """
import sys
sys.modules.update(boto3=None, botocore=None)
from mrtool.storage.urls import is_remote
assert is_remote("obs://b/") and not is_remote("obs") and "numpy" not in sys.modules
from mrtool.cli import main
assert main(["relocate", "a.mr", "b.mr"]) == 0
assert main(["relocate", "a.mr", "obs://bucket/", "--endpoint", "http://127.0.0.1"]) == 1
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "pip install" in done.stderr


def test_aws_variables_that_were_saved_on_windows(tmp_path, bucket, monkeypatch):
    write_set(tmp_path / "a.mr")
    for name, value in (("ACCESS_KEY_ID", KEY), ("SECRET_ACCESS_KEY", SECRET)):
        monkeypatch.delenv(f"OBS_{name}")
        monkeypatch.setenv(f"AWS_{name}", value + "\r")
    relocate(tmp_path / "a.mr", bucket.url)
    assert sorted(bucket.files()) == ["a.mr", "a.mr.db"]
