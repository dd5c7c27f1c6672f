"""Sending requests to a bucket: what is tried again, and what a failure means to the user."""

from __future__ import annotations

import random
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

from mrtool.errors import require
from mrtool.storage.base import StorageError, changed
from mrtool.storage.connection import Access, Connection
from mrtool.storage.urls import Url

T = TypeVar("T")

PAUSES = (0.1, 0.3, 1.0, 2.0, 4.0, 8.0)
"""The longest wait, in seconds, before each new try."""
FIRST_ANSWER_SECONDS = 10
_ANSWER_SECONDS = 60
_GARBLED = {"BadDigest", "InvalidDigest", "XAmzContentSHA256Mismatch", "IncompleteBody", "RequestTimeout"}
_WRONG_KEYS = {
    "InvalidAccessKeyId",
    "SignatureDoesNotMatch",
    "InvalidToken",
    "ExpiredToken",
    "InvalidSecurity",
}
_WRONG_REGION = {
    "PermanentRedirect", "TemporaryRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException",
    "301", "307",
}  # fmt: skip
_SET_KEYS = "OBS_ACCESS_KEY_ID and OBS_SECRET_ACCESS_KEY, or the AWS variables"


class RefusedError(StorageError):
    """The server answered with an error."""

    def __init__(self, message: str, status: int = 0, *, is_lasting: bool = True) -> None:
        super().__init__(message)
        self.status = status
        self.is_lasting = is_lasting
        """Whether the same request would be refused again later."""


class GarbledError(Exception):
    """An answer was not what was asked for, so the request is worth repeating."""


class Requests:
    """This sends the requests for one bucket, from any thread."""

    def __init__(self, url: Url, access: Access) -> None:
        self._url = Url(url.scheme, url.bucket, "")
        require("boto3", "obs")
        from botocore.exceptions import BotoCoreError

        try:
            self._connection = Connection(url, access)
            self._first_client = self._connection.client(FIRST_ANSWER_SECONDS)
            self._client = self._connection.client(_ANSWER_SECONDS)
        except BotoCoreError as error:
            raise StorageError(f"The settings for {self._url} cannot be used: {error}") from error
        self.endpoint: str = self._client.meta.endpoint_url
        self._has_answered = False

    def send(self, operation: str, **parameters: Any) -> Any:
        return self.send_and(lambda answer: answer, operation, **parameters)

    def send_and(self, finish: Callable[[Any], T], operation: str, **parameters: Any) -> T:
        """Send a request and pass the answer to `finish`. A passing failure in either repeats both."""
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.parsers import ResponseParserError
        from urllib3.exceptions import HTTPError

        tries = 0
        while True:
            is_first = operation == "list_objects" and not self._has_answered
            client = self._first_client if is_first else self._client
            try:
                answer = getattr(client, operation)(Bucket=self._url.bucket, **parameters)
                self._has_answered = True
                return finish(answer)
            except (BotoCoreError, ClientError, ResponseParserError, HTTPError, GarbledError) as error:
                if tries >= self._repeats(error):
                    key = parameters.get("Key") or parameters.get("Prefix") or ""
                    raise self._explain(error, f"{self._url}{key}") from error
            time.sleep(PAUSES[tries] * random.uniform(0.5, 1))
            tries += 1

    def _repeats(self, error: Exception) -> int:
        from botocore.exceptions import ConnectTimeoutError, ParamValidationError, ReadTimeoutError

        code, status = _code_and_status(error)
        if status and (self._has_answered or not code.isdigit()):
            return len(PAUSES) if _is_passing(code, status) else 0
        if isinstance(error, ParamValidationError) or 300 <= status < 500:
            return 0
        if self._has_answered:
            return len(PAUSES)
        # An endpoint that has never answered is more likely wrong than busy.
        return 0 if isinstance(error, (ConnectTimeoutError, ReadTimeoutError)) else 2

    def _explain(self, error: Exception, place: str) -> StorageError:
        from botocore.exceptions import SSLError

        code, status = _code_and_status(error)
        if status == 412:
            return changed(place)
        if status:
            return RefusedError(
                self._refusal(code, status, place), status, is_lasting=not _is_passing(code, status)
            )
        if self._has_answered:
            return StorageError(
                f"The connection to {self.endpoint} kept failing at {place} ({type(error).__name__}). "
                "Run again to go on from there."
            )
        if isinstance(error, SSLError) and re.search("CERTIFICATE_VERIFY_FAILED|doesn't match", str(error)):
            return StorageError(
                f"The TLS certificate of {self.endpoint} is not trusted, or is for another host. "
                "If a private CA signed it, give that with --ca-bundle."
            )
        if isinstance(error, SSLError):
            return StorageError(
                f"TLS with {self.endpoint} failed. Check --ca-bundle, and that it speaks https."
            )
        return StorageError(
            f"{self.endpoint} does not answer as an object store. Check the endpoint and the network."
        )

    def _refusal(self, code: str, status: int, place: str) -> str:
        # The server's own text is left out, because it may quote the keys.
        endpoint, bucket = self.endpoint, self._url.bucket
        if code in _WRONG_KEYS:
            return f"{endpoint} does not accept the keys ({code}). Check {_SET_KEYS}."
        if code in _WRONG_REGION:
            return (
                f"The bucket {bucket} is in another region than {endpoint}. Give its own region's endpoint."
            )
        if code == "NoSuchBucket":
            return (
                f"There is no bucket {bucket} at {endpoint}. Check its name and region, or create it first."
            )
        if code == "RequestTimeTooSkewed":
            return f"{endpoint} refuses requests because this machine's clock is wrong. Set the clock."
        if code == "InvalidObjectState":
            return (
                f"{place} is archived, so it cannot be read. Restore it and the other files of its set in the "
                "bucket's console, and run again when that has finished."
            )
        if code == "VirtualHostDomainRequired":
            return (
                f"{endpoint} wants the bucket's name in the host name. Give the endpoint as a domain name, "
                "and set addressing_style = virtual under s3 in the AWS config file."
            )
        if status == 421 and "." in bucket:
            return (
                f"{endpoint} does not serve {bucket} over TLS, because its certificate cannot cover a name "
                "with a dot. Use a bucket whose name has none."
            )
        if status in (401, 403) and not self._connection.has_keys:
            return f"{place} needs keys, and none were found. Set {_SET_KEYS}."
        if status in (401, 403):
            return f"Access to {place} is denied ({code}). Check the keys and the bucket's policy."
        is_passing = status >= 500 and self._has_answered
        advice = "Run again to go on from there." if is_passing else "Check the URL and the endpoint."
        return f"{endpoint} answered {code} (HTTP {status}) for {place}. {advice}"


def _is_passing(code: str, status: int) -> bool:
    return status in (200, 408, 429, 500, 502, 503, 504) or code in _GARBLED


def _code_and_status(error: Exception) -> tuple[str, int]:
    answer = getattr(error, "response", None)
    if not isinstance(answer, dict):
        return "", 0
    status = int(answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
    return str(answer.get("Error", {}).get("Code") or status), status
