"""Amazon Rekognition: erase faces and a user from one collection. Its model is not ours."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Set
from functools import cached_property
from itertools import islice
from typing import Any

from django.conf import settings

from vestige.connectors.base import (
    STRONG_SIMILARITY,
    Connector,
    FaceSearchError,
    RecordsLeftError,
    ids_of,
)
from vestige.connectors.matches import Match, Record
from vestige.outbound import calls
from vestige.outbound.calls import CallError

_FACE, _USER = "face", "user"
_MOST_FACES, _MOST_USERS = 4096, 500
_POSSIBLE_ID = re.compile(r"[a-zA-Z0-9_.\-:]{1,255}")
_MISSING, _IN_USE = "ResourceNotFoundException", "ASSOCIATED_TO_AN_EXISTING_USER"
_NO_FACE_SEEN, _DENIED = "InvalidParameterException", "AccessDeniedException"
_THROTTLED = ("ThrottlingException", "ProvisionedThroughputExceededException")
# In seconds. A large collection is throttled somewhere in every listing, so a page is asked again.
_WAITS = (0.25, 0.5, 1, 2, 4)


class Rekognition(Connector):
    """A face is theirs if its ExternalImageId or its UserId is one of their identifiers."""

    can_search = True

    def can_hold(self, identifier: str) -> bool:
        return bool(_POSSIBLE_ID.fullmatch(identifier))

    def find(self, identifiers: Collection[str], known: Set[Record]) -> set[Record]:
        users = {*identifiers, *ids_of(_USER, known)}
        faces, owners, owners_of_others = set[str](), set[str](), set[str]()
        for face in self._listed("list_faces", "Faces", _MOST_FACES):
            is_theirs = _is_theirs(face, identifiers, known)
            if is_theirs:
                faces.add(face["FaceId"])
            if "UserId" in face:
                (owners if is_theirs else owners_of_others).add(face["UserId"])
        # A user made of their faces alone is theirs, whatever it is called.
        users = ((users | owners) - owners_of_others) | set(identifiers)
        users &= {user["UserId"] for user in self._listed("list_users", "Users", _MOST_USERS)}
        return {Record(_FACE, face) for face in faces} | {Record(_USER, user) for user in users}

    def delete(self, records: Set[Record]) -> None:
        for user in ids_of(_USER, records):
            self._call("delete_user", allowing=[_MISSING], UserId=user)
        faces, refused = iter(ids_of(_FACE, records)), 0
        while batch := list(islice(faces, _MOST_FACES)):
            failures = self._call("delete_faces", FaceIds=batch).get("UnsuccessfulFaceDeletions")
            refused += sum(_IN_USE in failure.get("Reasons", ()) for failure in failures or ())
        if refused:
            raise RecordsLeftError(
                f"It kept faces of theirs that belong to a user there: {refused}."
            )

    def labelled(self, is_sought: Callable[[str], bool]) -> list[Match]:
        groups, owners = defaultdict[tuple[str, ...], set[Record]](set), set()
        for face in self._listed("list_faces", "Faces", _MOST_FACES):
            owners.add(face.get("UserId"))
            if any(map(is_sought, labels := _labels(face))):
                groups[labels].add(Record(_FACE, face["FaceId"]))
        # A user that has faces goes, or stays, with them.
        for user in self._listed("list_users", "Users", _MOST_USERS):
            if (name := user["UserId"]) not in owners and is_sought(name):
                groups[name,].add(Record(_USER, name))
        return [Match(frozenset(records), labels) for labels, records in groups.items()]

    def recognise(
        self, jpeg: bytes, identifiers: Collection[str], known: Set[Record]
    ) -> list[Match] | None:
        answer = self._call(
            "search_faces_by_image",
            allowing=(_NO_FACE_SEEN, _DENIED),
            Image={"Bytes": jpeg},
            MaxFaces=_MOST_FACES,
            FaceMatchThreshold=100 * STRONG_SIMILARITY,
        )
        if answer.get("Error") == _DENIED:
            raise FaceSearchError("Its key lacks the permission SearchFacesByImage.")
        if answer.get("Error") == _NO_FACE_SEEN:
            return None
        found = [(one["Face"], one["Similarity"] / 100) for one in _part(answer, "FaceMatches")]
        if any(_is_theirs(face, identifiers, known) for face, _ in found):
            raise CallError("It still recognises them.")
        return [
            Match(frozenset({Record(_FACE, face["FaceId"])}), _labels(face), similarity)
            for face, similarity in found
        ]

    @cached_property
    def client(self) -> Any:
        """With the stored credentials alone: the SDK's own search would call other hosts."""
        from botocore.config import Config
        from botocore.session import Session

        details = self.system.details
        return Session().create_client(
            "rekognition",
            region_name=details["region"],
            endpoint_url=self.system.address,
            aws_access_key_id=details["access_key"],
            aws_secret_access_key=self.system.secret,
            config=Config(
                connect_timeout=settings.CALL_SECONDS,
                read_timeout=settings.CALL_SECONDS,
                retries={"total_max_attempts": 1},
                defaults_mode="standard",  # type: ignore[arg-type]
                proxies={},
            ),
        )

    def _listed(self, operation: str, name: str, most: int) -> Iterator[dict[str, Any]]:
        following: dict[str, str] = {}
        while True:
            for wait in (*_WAITS, None):
                allowed = () if wait is None else _THROTTLED
                page = self._call(operation, allowed, MaxResults=most, **following)
                if wait is None or "Error" not in page:
                    break
                time.sleep(wait)
            yield from _part(page, name)
            if not page.get("NextToken"):
                return
            following = {"NextToken": page["NextToken"]}

    def _call(
        self, operation: str, allowing: Collection[str] = (), **given: object
    ) -> dict[str, Any]:
        """An error that is allowed comes back under "Error"."""
        from botocore import exceptions

        self.pulse()
        calls.require_allowed(self.system.address)
        try:
            method = getattr(self.client, operation)
            return dict(method(CollectionId=self.system.details["collection"], **given))
        except exceptions.ClientError as error:
            code = re.sub(r"\W", "", error.response.get("Error", {}).get("Code") or "")[:60]
            if code in allowing:
                return {"Error": code}
            cause = "It has no such collection." if code == _MISSING else f"It answered {code}."
            raise CallError(cause) from None
        except (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError):
            raise calls.too_slow() from None
        except exceptions.ConnectionError:
            raise calls.unreachable() from None
        except exceptions.BotoCoreError as error:
            raise CallError(f"The call broke off ({type(error).__name__}).") from None


def _labels(face: dict[str, Any]) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(face[name] for name in ("ExternalImageId", "UserId") if name in face)
    )


def _is_theirs(face: dict[str, Any], identifiers: Collection[str], known: Set[Record]) -> bool:
    """Once the user is deleted, only the saved ids tell which faces were theirs."""
    is_saved = Record(_FACE, face["FaceId"]) in known
    return is_saved or any(label in identifiers for label in _labels(face))


def _part(answer: dict[str, Any], name: str) -> list[dict[str, Any]]:
    """The SDK reads any success as an answer, even an empty one from another service."""
    if name not in answer:
        raise CallError("Its answer is not Rekognition's. Check the address.")
    return list(answer[name])
