"""An S3 bucket, whose objects answer to those of `Path`'s methods that we use."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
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
        with _asking(self, operation, parameters.get("Key")) as client:
            return getattr(client, operation)(Bucket=self.name, **parameters)

    def list_all(self, operation: str, part: str, **parameters: object) -> Iterator[dict[str, Any]]:
        """That `part` of every page."""
        with _asking(self, operation) as client:
            for page in client.get_paginator(operation).paginate(Bucket=self.name, **parameters):
                yield from page.get(part, ())
        # The paginator takes a page that names no next one for the last.
        if page.get("IsTruncated"):
            raise StorageError("The bucket broke off a listing.")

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
        from s3transfer.futures import NonThreadedExecutor
        from s3transfer.manager import TransferConfig, TransferManager

        sizes = TransferConfig(multipart_threshold=_PART_BYTES, multipart_chunksize=_PART_BYTES)
        with _asking(self.bucket, "an upload", self.key) as client:
            # In this thread, since making the pieces may need its transaction.
            manager = TransferManager(client, sizes, executor_cls=NonThreadedExecutor)
            manager.upload(io.BufferedReader(_Joined(pieces)), self.bucket.name, self.key).result()

    def within(self, *, deep: bool) -> Iterator[Self]:
        return (replace(self, key=found["Key"]) for found in self.listing(deep=deep))

    def listing(self, *, deep: bool = True) -> Iterator[dict[str, Any]]:
        asked = {"Prefix": self._prefix} | ({} if deep else {"Delimiter": "/"})
        found = self.bucket.list_all("list_objects_v2", "Contents", **asked)
        # Some servers list an empty object for each folder.
        return (each for each in found if not each["Key"].endswith("/"))

    def versions(self) -> Iterator[dict[str, Any]]:
        """Of every object whose key starts with this one's."""
        return self.bucket.list_all("list_object_versions", "Versions", Prefix=self.key)

    def unfinished_uploads(self) -> list[dict[str, str]]:
        """A killed writer's parts are in no listing of objects."""
        return [
            {"Key": each["Key"], "UploadId": each["UploadId"]}
            # Without a prefix, which some servers take for a whole key.
            for each in self.bucket.list_all("list_multipart_uploads", "Uploads")
            if each["Key"].startswith(self._prefix)
        ]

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


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces, self._piece = filter(None, pieces), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if count := self._piece.readinto(buffer):
            return count
        self._piece = io.BytesIO(next(self._pieces, b""))
        return self._piece.readinto(buffer)


@contextmanager
def _asking(bucket: Bucket, what: str, key: object = None) -> Iterator[Any]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield _client(bucket)
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        if code in _GONE and key is not None:
            raise FileNotFoundError(key) from None
        raise StorageError(f"The bucket refused {what}: {code}.") from None
    except BotoCoreError as error:
        raise StorageError(f"The bucket did not answer: {type(error).__name__}.") from None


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
