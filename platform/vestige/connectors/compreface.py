"""CompreFace 1.2: read its subjects' photos, and erase a subject."""

import io
from collections.abc import Collection, Sequence, Set
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote
from uuid import UUID

from PIL import Image
from pydantic import BaseModel, ValidationError

from unlearning.errors import InputError
from unlearning.face.images import decode_photo
from unlearning.tables import clean_identifier
from vestige.connectors.base import Connector, Record, ids_of
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.outbound.calls import CallError, Reply, call

_FACE, _SUBJECT = "face", "subject"
_WRONG_KEY, _NO_FACE_SEEN, _NO_SUCH_SUBJECT, _NO_SUCH_FACE = 10, 28, 42, 44
_PAGE_SIZE, _MOST_PAGES, _LISTINGS = 1000, 100, 10
_PROBES, _PROBE_SIDE, _PREDICTIONS = 3, 1280, 20


class _Subjects(BaseModel):
    subjects: list[str]


class _Named(BaseModel):
    subject: str


class _Face(_Named):
    image_id: UUID


class _Page(BaseModel):
    faces: list[_Face]
    total_pages: int
    total_elements: int


class _Seen(BaseModel):
    subjects: list[_Named] = []


class _Recognition(BaseModel):
    result: list[_Seen]


class _Fault(BaseModel):
    code: int


_Shape = TypeVar("_Shape", bound=BaseModel)


class CompreFace(Connector):
    has_probe = True

    def subjects(self) -> list[str]:
        return _read(self._call("GET", "subjects"), _Subjects).subjects

    def faces_of(self, subject: str) -> set[str]:
        """Its pages have no fixed order, so they are read until the stated number is there."""
        seen: dict[str, str] = {}
        for _ in range(_LISTINGS):
            number, pages, total = 0, 1, 0
            while number < min(pages, _MOST_PAGES):
                asked = {"subject": subject, "page": number, "size": _PAGE_SIZE}
                page = _read(self._call("GET", "faces", params=asked), _Page)
                seen |= {str(face.image_id): face.subject for face in page.faces}
                number, pages, total = number + 1, page.total_pages, page.total_elements
            if len(seen) >= total:
                # Releases before 1.0 ignore the filter, and list everybody.
                return {face for face, name in seen.items() if _plain(name) == _plain(subject)}
        raise CallError("Its list of faces keeps leaving some out.")

    def image(self, face: str) -> bytes:
        """Empty if it keeps none."""
        reply = self._call("GET", f"faces/{face}/img", allowing=_NO_SUCH_FACE)
        return reply.content if reply.is_success else b""

    def find(self, identifiers: Collection[str], known: Set[Record]) -> set[Record]:
        sought = set(map(_plain, identifiers))
        listed = [name for name in self.subjects() if _plain(name) in sought]
        for name in listed:
            _check_is_nobody_else(name, identifiers)
        faces = {face for name in {*listed, *identifiers} for face in self.faces_of(name)}
        faces |= {face for face in set(ids_of(_FACE, known)) - faces if self.image(face)}
        return {Record(_FACE, face) for face in faces} | {Record(_SUBJECT, n) for n in listed}

    def delete(self, records: Set[Record]) -> None:
        """Deleting a subject strands their photos, so it waits until no face is listed."""
        for face in (faces := ids_of(_FACE, records)):
            self._call("DELETE", f"faces/{face}", allowing=_NO_SUCH_FACE)
        for name in () if faces else ids_of(_SUBJECT, records):
            # Without a name, this call deletes everybody. A proxy may fold these into none.
            if any(part.strip() in ("", ".", "..") for part in name.replace("\\", "/").split("/")):
                raise CallError("Their name there is not safe in an address. Delete it by hand.")
            self._call("DELETE", f"subjects/{quote(name, safe='')}", allowing=_NO_SUCH_SUBJECT)

    def photos(self, records: Set[Record]) -> list[bytes]:
        return list(filter(None, map(self.image, ids_of(_FACE, records)[:_PROBES])))

    def probe(self, identifiers: Collection[str], photos: Sequence[bytes]) -> None:
        """It recognises from a cache, which can outlive the rows."""
        for jpeg in filter(None, map(_as_jpeg, photos)):
            reply = self._call(
                "POST",
                "recognize",
                allowing=_NO_FACE_SEEN,
                params={"prediction_count": _PREDICTIONS},
                files={"file": ("probe.jpg", jpeg, "image/jpeg")},
            )
            if reply.is_success and (faces := _read(reply, _Recognition).result):
                named = {_plain(match.subject) for face in faces for match in face.subjects}
                if named & set(map(_plain, identifiers)):
                    raise CallError("It still recognises them. Restart it, to empty its cache.")
                return
        raise CallError("No photo is left in which it sees a face, so its cache cannot be tested.")

    def _call(self, method: str, path: str, allowing: int | None = None, **options: Any) -> Reply:
        self.pulse()
        base = self.system.address.rstrip("/").removesuffix("/api/v1/recognition")
        headers = {"x-api-key": self.system.secret}
        reply = call(method, f"{base}/api/v1/recognition/{path}", headers=headers, **options)
        if reply.is_success:
            return reply
        with suppress(ValidationError):
            code = _Fault.model_validate_json(reply.content).code
            if code == allowing:
                return reply
            if code == _WRONG_KEY:
                raise CallError("It does not know our API key.")
        raise CallError(f"It answered with status {reply.status}.")


def _read(reply: Reply, shape: type[_Shape]) -> _Shape:
    try:
        return shape.model_validate_json(reply.content)
    except ValidationError:
        raise CallError("Its answer is not CompreFace's. Check the address.") from None


def _plain(name: str) -> str:
    """Its database ignores letter case."""
    return clean_identifier(name).lower()


def _check_is_nobody_else(name: str, identifiers: Collection[str]) -> None:
    if clean_identifier(name) in identifiers:
        return
    if Person.objects.filter(pseudonym=pseudonym_of(name)).exists():
        raise CallError(
            "It lists them under a name that is somebody else's here, but for letter case. "
            "Check it by hand."
        )


def _as_jpeg(photo: bytes) -> bytes:
    """It takes few formats, and 5 MB at most. Empty if the photo is damaged."""
    try:
        image = Image.fromarray(decode_photo(photo))
    except InputError:
        return b""
    image.thumbnail((_PROBE_SIDE, _PROBE_SIDE))
    image.save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()
