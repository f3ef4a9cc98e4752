"""An S3 bucket, whose objects answer to those of `Path`'s methods that we use."""

import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, Self

from unlearning.files import MEGABYTE
from vestige.core.errors import StorageError
from vestige.core.seekable import Seekable

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

CALLS_AT_ONCE = 16
# S3 takes 10,000 parts, so this allows files of 160 GB.
_PART_BYTES = 16 * MEGABYTE
_GONE = ("NoSuchKey", "NoSuchVersion", "NoSuchUpload", "404")


@dataclass(frozen=True)
class Bucket:
    endpoint: str
    name: str
    region: str
    key_id: str
    secret: str = field(repr=False)

    def call(self, operation: str, **parameters: object) -> Any:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            return getattr(_client(self), operation)(Bucket=self.name, **parameters)
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            if code in _GONE and "Key" in parameters:
                raise FileNotFoundError(parameters["Key"]) from None
            raise StorageError(f"The bucket refused {operation}: {code}.") from None
        except BotoCoreError as error:
            raise StorageError(f"The bucket did not answer: {type(error).__name__}.") from None

    def keeps_old_versions(self) -> bool:
        """Suspended versioning does too."""
        return bool(self.call("get_bucket_versioning").get("Status"))


@dataclass(frozen=True)
class Object:
    """One object, or all whose keys start with its key and a slash."""

    bucket: Bucket
    key: str = ""

    def __truediv__(self, name: str) -> Self:
        return replace(self, key=f"{self._prefix}{name}")

    def __str__(self) -> str:
        return f"s3://{self.bucket.name}/{self.key}"

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    def exists(self) -> bool:
        return self.listed() is not None

    def listed(self) -> dict[str, Any] | None:
        """By a listing, since a HEAD cannot tell a missing object from a missing bucket."""
        first = self.bucket.call("list_objects_v2", Prefix=self.key, MaxKeys=1)
        return next((each for each in first.get("Contents", ()) if each["Key"] == self.key), None)

    def open(self, mode: Literal["rb"]) -> io.BufferedReader:
        return io.BufferedReader(_Download(self), MEGABYTE)

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return file.read()

    def unlink(self, *, missing_ok: Literal[True]) -> None:
        self.bucket.call("delete_object", Key=self.key)

    def write(self, pieces: Iterable[bytes]) -> None:
        """It appears whole or not at all."""
        parts = _regrouped(pieces)
        if len(first := next(parts, b"")) < _PART_BYTES:
            self.bucket.call("put_object", Key=self.key, Body=first)
            return
        begun = self.bucket.call("create_multipart_upload", Key=self.key)
        upload, sent = {"Key": self.key, "UploadId": begun["UploadId"]}, []
        try:
            for number, part in enumerate(chain([first], parts), start=1):
                tag = self.bucket.call("upload_part", PartNumber=number, Body=part, **upload)[
                    "ETag"
                ]
                sent.append({"PartNumber": number, "ETag": tag})
            self.bucket.call("complete_multipart_upload", MultipartUpload={"Parts": sent}, **upload)
        except BaseException:
            self.bucket.call("abort_multipart_upload", **upload)
            raise

    def within(self, *, deep: bool) -> Iterator[Self]:
        return (replace(self, key=found["Key"]) for found in self.listing(deep=deep))

    def listing(self, *, deep: bool = True) -> Iterator[dict[str, Any]]:
        asked = {"Prefix": self._prefix} | ({} if deep else {"Delimiter": "/"})
        while True:
            page = self.bucket.call("list_objects_v2", **asked)
            # Some servers list an empty object for each folder.
            yield from (each for each in page.get("Contents", ()) if not each["Key"].endswith("/"))
            if not page.get("IsTruncated"):
                return
            asked["ContinuationToken"] = page["NextContinuationToken"]

    def versions(self) -> Iterator[dict[str, Any]]:
        """Of every object whose key starts with this one's."""
        after: dict[str, str] = {}
        while True:
            page = self.bucket.call("list_object_versions", Prefix=self.key, **after)
            yield from page.get("Versions", ())
            if not page.get("IsTruncated"):
                return
            after = {name: page[f"Next{name}"] for name in ("KeyMarker", "VersionIdMarker")}

    def unfinished_uploads(self) -> list[dict[str, str]]:
        """A killed writer's parts are in no listing of objects."""
        found: list[dict[str, str]] = []
        after: dict[str, str] = {}
        while True:
            # Without a prefix, which some servers take for a whole key.
            page = self.bucket.call("list_multipart_uploads", **after)
            found += [{n: each[n] for n in ("Key", "UploadId")} for each in page.get("Uploads", ())]
            if not page.get("IsTruncated"):
                return [upload for upload in found if upload["Key"].startswith(self._prefix)]
            after = {name: page[f"Next{name}"] for name in ("KeyMarker", "UploadIdMarker")}

    @property
    def _prefix(self) -> str:
        return self.key and f"{self.key}/"


class _Download(Seekable):
    """One call serves all reads until the next seek, and nothing touches a disk."""

    _body: Any = None

    def __init__(self, source: Object) -> None:
        answer = source.bucket.call("get_object", Key=source.key)
        super().__init__(int(answer["ContentLength"]))
        self._source, self._body = source, answer["Body"]

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        earlier = self._position
        if super().seek(offset, whence) != earlier:
            self._hang_up()
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        piece = self._next(len(view := memoryview(buffer)))
        view[: len(piece)] = piece
        return len(piece)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._next(_PART_BYTES), b""))

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _next(self, most: int) -> bytes:
        from botocore.exceptions import BotoCoreError

        if self._position >= self.size:
            return b""
        if self._body is None:
            rest = {"Key": self._source.key, "Range": f"bytes={self._position}-"}
            self._body = self._source.bucket.call("get_object", **rest)["Body"]
        try:
            piece: bytes = self._body.read(min(most, self.size - self._position))
        except BotoCoreError:
            piece = b""
        if not piece:
            raise StorageError("The bucket broke off a download.")
        self._position += len(piece)
        return piece

    def _hang_up(self) -> None:
        if self._body is not None:
            self._body.close()
        self._body = None


def _regrouped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    held = bytearray()
    for piece in pieces:
        for start in range(0, len(piece), _PART_BYTES):
            held += piece[start : start + _PART_BYTES]
            if len(held) >= _PART_BYTES:
                yield bytes(held)
                held.clear()
    if held:
        yield bytes(held)


@cache
def _client(bucket: Bucket) -> Any:
    # Slow to import, and most installations have no bucket.
    from botocore.config import Config
    from botocore.session import Session

    return Session().create_client(
        "s3",
        region_name=bucket.region,
        endpoint_url=bucket.endpoint,
        aws_access_key_id=bucket.key_id,
        aws_secret_access_key=bucket.secret,
        config=Config(
            s3={"addressing_style": "path"},
            connect_timeout=5,
            retries={"mode": "standard"},
            max_pool_connections=2 * CALLS_AT_ONCE,
            # Other servers than Amazon's do not all take its newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        ),
    )


# A forked server must not share its parent's connections.
os.register_at_fork(after_in_child=_client.cache_clear)
