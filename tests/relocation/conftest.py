import os
import uuid
from dataclasses import dataclass

import pytest

from mrtool.storage import requests
from tests.relocation.relay import Relay, running_relay
from tests.relocation.seaweed import KEY, SECRET, running_seaweed, s3_client
from tests.support.needs import PROJECT


@pytest.fixture(autouse=True)
def _no_cloud_settings(monkeypatch, tmp_path_factory):
    """Nothing of the developer's own account may reach a test."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "OBS_", "S3_")) or name in (
            "AccessKeyID",
            "SecretAccessKey",
            "SecurityToken",
        ):
            monkeypatch.delenv(name)
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "no_proxy": "*",
        "PYTHONPATH": str(PROJECT),
        "TMPDIR": str(tmp_path_factory.getbasetemp()),
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(requests, "PAUSES", (0.001,) * len(requests.PAUSES))


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    with running_seaweed(tmp_path_factory.mktemp("seaweed")) as endpoint:
        yield endpoint, s3_client(endpoint)


@dataclass
class Bucket:
    """A folder of its own on the server. mrtool reaches it through `relay`, and these methods directly."""

    prefix: str
    client: object
    relay: Relay

    @property
    def url(self):
        return f"obs://data/{self.prefix}"

    def put(self, files):
        for name, data in files.items():
            self.client.put_object(Bucket="data", Key=self.prefix + name, Body=data)

    def files(self):
        listing = self.client.list_objects(Bucket="data", Prefix=self.prefix).get("Contents", [])
        return {
            item["Key"][len(self.prefix) :]: self.client.get_object(Bucket="data", Key=item["Key"])[
                "Body"
            ].read()
            for item in listing
            if not item["Key"].endswith("/")
        }


@pytest.fixture
def bucket(seaweed, monkeypatch):
    endpoint, client = seaweed
    with running_relay(endpoint) as relay:
        monkeypatch.setenv("OBS_ENDPOINT", relay.endpoint)
        monkeypatch.setenv("OBS_ACCESS_KEY_ID", KEY)
        monkeypatch.setenv("OBS_SECRET_ACCESS_KEY", SECRET)
        yield Bucket(f"{uuid.uuid4().hex}/", client, relay)
