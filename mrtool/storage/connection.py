"""A boto3 client that speaks as OBS demands, from options and the usual variables."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mrtool._util.files import PathLike
from mrtool.errors import UsageError, require
from mrtool.storage.base import DEFAULT_WORKERS
from mrtool.storage.urls import Url

_OBS_ENDPOINTS = ("OBS_ENDPOINT", "S3_ENDPOINT")
_AWS_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
_OBS_KEYS = (
    ("OBS_ACCESS_KEY_ID", "OBS_SECRET_ACCESS_KEY", "OBS_SECURITY_TOKEN"),
    ("AccessKeyID", "SecretAccessKey", "SecurityToken"),
)
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
# These ask AWS, or a machine's metadata address, for keys.
_AWS_KEY_SERVICES = (
    "assume-role",
    "assume-role-with-web-identity",
    "sso",
    "login",
    "container-role",
    "iam-role",
)
_CONNECT_SECONDS = 5
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_ENDPOINT = re.compile(
    rf"https?://(({_LABEL}\.)*{_LABEL}\.?|\[[0-9A-Fa-f:]+\])(:(?P<port>\d{{1,5}}))?(/[\w./-]*)?"
)
_DOTTED_BUCKET = re.compile(rf"({_LABEL}\.)+{_LABEL}")
_LAST_PORT = 65535


@dataclass(frozen=True)
class Access:
    """How to reach a bucket. What is left out comes from the environment."""

    endpoint: str | None = None
    ca_bundle: PathLike | None = None
    workers: int = DEFAULT_WORKERS


class Connection:
    """Settings and keys for one bucket. The constructor sends nothing to it."""

    def __init__(self, url: Url, access: Access) -> None:
        self.endpoint = _endpoint(url.scheme, access.endpoint)
        self._url, self._access = url, access
        if access.ca_bundle and not Path(access.ca_bundle).is_file():
            raise UsageError(f"There is no file {access.ca_bundle}. --ca-bundle takes certificates as PEM.")
        boto3 = require("boto3", "obs")
        self._core = require("botocore.session", "obs").get_session()
        self._core.register_component("data_loader", _service_descriptions())
        if self.endpoint:
            for service in _AWS_KEY_SERVICES:
                self._core.get_component("credential_provider").remove(service)
        keys = _keys(_OBS_KEYS) if self.endpoint else {}
        # botocore reads its own variables, but would put a carriage return in a header, and quote that.
        if not keys and not all(os.environ.get(name, "").isprintable() for name in _AWS_KEYS):
            keys = _keys([_AWS_KEYS])
        self._session = boto3.Session(botocore_session=self._core, **keys)
        self.has_keys = self._session.get_credentials() is not None

    def client(self, read_seconds: float) -> Any:
        import botocore
        from botocore.config import Config
        from botocore.handlers import add_expect_header, set_list_objects_encoding_type_url

        host = urlsplit(self.endpoint or "").hostname or ""
        region = re.match(r"obs\.([a-z]+-[a-z0-9-]+)\.", host)
        style = self._addressing_style(host)
        needs_host_header = style == "virtual" and _is_domain(host) and self._has_dotted_name_over_tls
        config = Config(
            signature_version="s3v4" if self.has_keys else botocore.UNSIGNED,
            s3={"addressing_style": "path" if needs_host_header else style},
            # OBS rejects the chunked checksums that botocore would send.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            # Requests are repeated one level up, where a cut body is noticed too.
            retries={"total_max_attempts": 1},
            connect_timeout=_CONNECT_SECONDS,
            read_timeout=read_seconds,
            max_pool_connections=2 * self._access.workers,
        )
        client = self._session.client(
            "s3",
            endpoint_url=self.endpoint,
            region_name=region[1] if region else self._session.region_name or "us-east-1",
            verify=os.fspath(self._access.ca_bundle) if self._access.ca_bundle else None,
            config=config,
        )
        # Parallel file systems of OBS loop on listings that are URL-encoded.
        client.meta.events.unregister(
            "before-parameter-build.s3.ListObjects", set_list_objects_encoding_type_url
        )
        # If a server answers before it asks for the body, botocore 1.36 misreads the next answer and hangs.
        client.meta.events.unregister("before-call.s3", add_expect_header)
        client.meta.events.register("before-call.s3.HeadBucket", _forbid_redirect)
        if needs_host_header:
            base = urlsplit(client.meta.endpoint_url).path
            client.meta.events.register(
                "before-sign.s3", partial(_name_in_host_header, self._url.bucket, base)
            )
        return client

    @property
    def _has_dotted_name_over_tls(self) -> bool:
        return str(self.endpoint).startswith("https:") and bool(_DOTTED_BUCKET.fullmatch(self._url.bucket))

    def _addressing_style(self, host: str) -> str:
        settings = self._core.get_scoped_config().get("s3")
        if isinstance(settings, dict) and "addressing_style" in settings:
            return str(settings["addressing_style"])
        # A server that ignores the Host header would take the first folder of a key for the bucket.
        is_obs = host.startswith("obs.") or (self._url.scheme == "obs" and not self._has_dotted_name_over_tls)
        return "virtual" if is_obs and _is_domain(host) else "auto"


def _is_domain(host: str) -> bool:
    return bool(re.search(r"\.[a-z][^.:]*$", host))


def _name_in_host_header(bucket: str, base: str, request: Any, **_: object) -> None:
    """Make a request by path virtual-hosted, while it still goes to the endpoint's own name.

    The wildcard in a certificate stands for one label, so TLS cannot verify the host of a bucket with a dot.
    """
    url = urlsplit(request.url)
    request.url = url._replace(path=base + (url.path.removeprefix(f"{base}/{bucket}") or "/")).geturl()
    request.headers["Host"] = f"{bucket}.{url.netloc.removesuffix(':443')}"


@cache
def _service_descriptions() -> Any:
    """Parsing them is most of what a session costs, so all sessions share them."""
    return require("botocore.loaders", "obs").create_loader()


def _forbid_redirect(context: dict[str, Any], **_: object) -> None:
    """botocore asks for a bucket's region after a redirect, and would ask for ever if that is redirected too."""
    context.setdefault("s3_redirect", {})["redirected"] = True


def _endpoint(scheme: str, given: str | None) -> str | None:
    names = _OBS_ENDPOINTS + _AWS_ENDPOINTS if scheme == "obs" else _AWS_ENDPOINTS + _OBS_ENDPOINTS
    name = "--endpoint" if given else next((name for name in names if _variable(name)), None)
    if name is None:
        if scheme == "obs":
            raise UsageError(
                "obs:// needs an endpoint. Give --endpoint https://obs.REGION.myhuaweicloud.com, "
                "or set OBS_ENDPOINT."
            )
        return None
    text = (given or _variable(name)).strip().rstrip("/")
    if "://" not in text:
        is_plain = name == "S3_ENDPOINT" and _variable("S3_USE_HTTPS") == "0"
        text = f"{'http' if is_plain else 'https'}://{text}"
    match = _ENDPOINT.fullmatch(text)
    if not match or int(match["port"] or 0) > _LAST_PORT:
        raise UsageError(
            f"{name} is not an endpoint. Write it like https://obs.cn-north-4.myhuaweicloud.com."
        )
    return text


def _keys(choices: Iterable[tuple[str, str, str]]) -> dict[str, str | None]:
    for names in choices:
        key, secret, token = map(_variable, names)
        if bool(key) != bool(secret):
            raise UsageError(f"Only one of {names[0]} and {names[1]} is set. Set both.")
        for name, value in zip(names, (key, secret, token)):
            # An HTTP library would quote such a value in its error.
            if not (value.isascii() and value.isprintable()):
                raise UsageError(f"{name} holds a character that no key has. Copy it again.")
        if key:
            return {
                "aws_access_key_id": key,
                "aws_secret_access_key": secret,
                "aws_session_token": token or None,
            }
    return {}


def _variable(name: str) -> str:
    # A file of variables that was saved on Windows leaves a carriage return on each value.
    return os.environ.get(name, "").strip()
