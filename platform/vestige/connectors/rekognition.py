"""Amazon Rekognition: erase faces and a user from one collection. Its model is not ours."""

import re
from collections.abc import Collection, Iterator, Set
from functools import cached_property
from itertools import islice
from typing import Any

from django.conf import settings

from vestige.connectors.base import Connector, Record, UnaskableError, ids_of
from vestige.outbound import calls
from vestige.outbound.calls import CallError

_FACE, _USER = "face", "user"
_MOST_FACES, _MOST_USERS = 4096, 500
_POSSIBLE_ID = re.compile(r"[a-zA-Z0-9_.\-:]{1,255}")
_MISSING, _IN_USE = "ResourceNotFoundException", "ASSOCIATED_TO_AN_EXISTING_USER"


class Rekognition(Connector):
    """A face is theirs if its ExternalImageId or its UserId is one of their identifiers."""

    def find(self, identifiers: Collection[str], known: Set[Record]) -> set[Record]:
        if not all(map(_POSSIBLE_ID.fullmatch, identifiers)):
            raise UnaskableError(
                "Their identifier cannot be an id in Rekognition, so they would be there under "
                "another. Check it by hand."
            )
        # Once the user is deleted, only the saved ids tell which faces were theirs.
        users, saved = {*identifiers, *ids_of(_USER, known)}, set(ids_of(_FACE, known))
        faces, owners, owners_of_others = set[str](), set[str](), set[str]()
        for face in self._listed("list_faces", "Faces", _MOST_FACES):
            is_theirs = (
                face["FaceId"] in saved
                or face.get("ExternalImageId") in identifiers
                or face.get("UserId") in identifiers
            )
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
            self._call("delete_user", allowing=_MISSING, UserId=user)
        faces, refused = iter(ids_of(_FACE, records)), 0
        while batch := list(islice(faces, _MOST_FACES)):
            failures = self._call("delete_faces", FaceIds=batch).get("UnsuccessfulFaceDeletions")
            refused += sum(_IN_USE in failure.get("Reasons", ()) for failure in failures or ())
        if refused:
            raise CallError(f"It kept faces of theirs that belong to a user there: {refused}.")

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
            page = self._call(operation, MaxResults=most, **following)
            # The SDK reads any success as a page, even an empty one from another service.
            if name not in page:
                raise CallError("Its answer is not Rekognition's. Check the address.")
            yield from page[name]
            if not page.get("NextToken"):
                return
            following = {"NextToken": page["NextToken"]}

    def _call(self, operation: str, allowing: str = "", **given: object) -> dict[str, Any]:
        from botocore import exceptions

        self.pulse()
        calls.require_allowed(self.system.address)
        try:
            method = getattr(self.client, operation)
            return dict(method(CollectionId=self.system.details["collection"], **given))
        except exceptions.ClientError as error:
            code = re.sub(r"\W", "", error.response.get("Error", {}).get("Code") or "")[:60]
            if allowing and code == allowing:
                return {}
            cause = "It has no such collection." if code == _MISSING else f"It answered {code}."
            raise CallError(cause) from None
        except (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError):
            raise calls.too_slow() from None
        except exceptions.ConnectionError:
            raise calls.unreachable() from None
        except exceptions.BotoCoreError as error:
            raise CallError(f"The call broke off ({type(error).__name__}).") from None
