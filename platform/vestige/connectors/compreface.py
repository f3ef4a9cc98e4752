"""CompreFace 1.2: read its subjects' photos, and erase a subject."""

from collections.abc import Callable, Collection, Set
from contextlib import suppress
from typing import Any, TypeVar
from uuid import UUID

from pydantic import BaseModel, ValidationError

from unlearning.readers.tables import clean_identifier
from vestige.connectors.base import STRONG_SIMILARITY, Connector, RecordsLeftError, ids_of
from vestige.connectors.matches import Match, Record
from vestige.outbound.calls import CallError, Reply, call

_FACE, _SUBJECT = "face", "subject"
_WRONG_KEY, _NO_FACE_SEEN, _NO_SUCH_FACE = 10, 28, 44
_PAGE_SIZE, _MOST_PAGES, _LISTINGS = 1000, 100, 10
# It predicts faces, not subjects, so one subject can fill a short list.
_PROBES, _PREDICTIONS = 3, 1000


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


class _Prediction(_Named):
    similarity: float


class _Seen(BaseModel):
    subjects: list[_Prediction] = []


class _Recognition(BaseModel):
    result: list[_Seen]


class _Fault(BaseModel):
    code: int


_Shape = TypeVar("_Shape", bound=BaseModel)


class CompreFace(Connector):
    can_search = has_cache = True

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
                # The filter may ignore letter case. Releases before 1.0 ignore it altogether.
                return {face for face, name in seen.items() if name == subject}
        raise CallError("Its list of faces keeps leaving some out.")

    def image(self, face: str) -> bytes:
        """Empty if it keeps none."""
        reply = self._call("GET", f"faces/{face}/img", allowing=_NO_SUCH_FACE)
        return reply.content if reply.is_success else b""

    def find(self, identifiers: Collection[str], known: Set[Record]) -> set[Record]:
        listed = list(filter(_is_among(identifiers, known), self.subjects()))
        faces = {face for name in {*listed, *identifiers} for face in self.faces_of(name)}
        faces |= {face for face in set(ids_of(_FACE, known)) - faces if self.image(face)}
        return {Record(_FACE, face) for face in faces} | {Record(_SUBJECT, n) for n in listed}

    def delete(self, records: Set[Record]) -> None:
        """Deleting a subject strands their photos, so it waits until no face is listed."""
        for face in (faces := ids_of(_FACE, records)):
            self._call("DELETE", f"faces/{face}", allowing=_NO_SUCH_FACE)
        for name in () if faces else ids_of(_SUBJECT, records):
            if not name.strip():
                raise CallError("A blank name would delete everybody there. Delete it by hand.")
            # Its database ignores letter case, so the call could take such a namesake too.
            namesakes = {other for other in self.subjects() if other.lower() == name.lower()}
            if not namesakes <= set(ids_of(_SUBJECT, records)):
                raise RecordsLeftError(
                    "Another subject has their name, but for letter case. Check it by hand."
                )
            # This takes the subject too. In a path, its nginx would cut the name at ";" or "/".
            self._call("DELETE", "faces", params={"subject": name})

    def photos(self, records: Set[Record]) -> list[bytes]:
        return list(filter(None, map(self.image, ids_of(_FACE, records)[:_PROBES])))

    def labelled(self, is_sought: Callable[[str], bool]) -> list[Match]:
        return [_match(name) for name in self.subjects() if is_sought(name)]

    def recognise(
        self, jpeg: bytes, identifiers: Collection[str], known: Set[Record]
    ) -> list[Match] | None:
        reply = self._call(
            "POST",
            "recognize",
            allowing=_NO_FACE_SEEN,
            params={"limit": 1, "prediction_count": _PREDICTIONS},
            files={"file": ("probe.jpg", jpeg, "image/jpeg")},
        )
        if not (reply.is_success and (faces := _read(reply, _Recognition).result)):
            return None
        predictions, is_theirs = faces[0].subjects, _is_among(identifiers, known)
        if any(is_theirs(one.subject) for one in predictions):
            raise CallError("It still recognises them. Restart it, to empty its cache.")
        strong = (one for one in predictions if one.similarity >= STRONG_SIMILARITY)
        return [_match(one.subject, one.similarity) for one in strong]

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


def _is_among(identifiers: Collection[str], known: Set[Record]) -> Callable[[str], bool]:
    return lambda name: clean_identifier(name) in identifiers or Record(_SUBJECT, name) in known


def _match(subject: str, similarity: float | None = None) -> Match:
    """A whole subject, since it does not say which of the faces it recognised."""
    return Match(frozenset({Record(_SUBJECT, subject)}), (subject,), similarity)
