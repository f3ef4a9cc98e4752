"""Other people's systems on loopback, with the faults that the real ones have."""

import base64
import io
import json
import random
import threading
import time
import uuid
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np
from PIL import Image
from standardwebhooks.webhooks import Webhook

from unlearning.face.orl import orl_photos


def _thumbnail(content):
    return np.array(Image.open(io.BytesIO(content)).convert("L").resize((16, 16)), dtype=float)


@cache
def _known_faces():
    return [(photo.person, _thumbnail(photo.content)) for photo in orl_photos()]


def person_in(photo):
    """Who of ORL it shows, even after compression. None if it is no image."""
    try:
        seen = _thumbnail(photo)
    except OSError:
        return None
    return min(_known_faces(), key=lambda known: np.abs(known[1] - seen).sum())[0]


@dataclass
class Heard:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes


class Peer:
    """`trouble` is "down", "slow", "dripping" or a status. `answer` gives status, body, headers."""

    def __init__(self):
        self.heard, self.trouble, self._ended, peer = [], None, threading.Event(), self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
                headers = {name.lower(): value for name, value in self.headers.items()}
                query = dict(parse_qsl(url.query, keep_blank_values=True))
                call = Heard(self.command, url.path, query, headers, self.rfile.read(size))
                peer.heard.append(call)
                if peer.trouble == "slow":
                    peer._ended.wait()
                elif peer.trouble == "dripping":
                    self.drip()
                elif peer.trouble != "down":
                    self.reply(*((peer.trouble, {}) if peer.trouble else peer.answer(call)))

            def drip(self):
                try:
                    self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
                    while not peer._ended.wait(0.05):
                        self.wfile.write(b"z")
                except OSError:
                    pass

            def reply(self, status, body, headers=None):
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **(headers or {})}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *arguments):
                pass

            do_GET = do_POST = do_DELETE = respond  # noqa: N815

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def answer(self, call):
        return 200, {}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._ended.set()
        self._server.shutdown()
        self._server.server_close()


class Receiver(Peer):
    """Checks each webhook's signature, and refuses each message `failures` times."""

    def __init__(self, failures=0):
        super().__init__()
        self.secret, self.failures = None, failures
        self.events, self.tries, self.forged = [], Counter(), 0

    def answer(self, call):
        while self.secret is None:
            time.sleep(0.05)
        try:
            event = Webhook(self.secret).verify(call.body, call.headers)
        except Exception:
            self.forged += 1
            return 401, {}
        self.tries[event["id"]] += 1
        if self.tries[event["id"]] <= self.failures:
            return 500, {}
        self.events.append(event)
        return 200, {}


class CompreFace(Peer):
    """Its pages hold two faces, in a new order on each call. It ranks even the least alike."""

    KEY = "00000000-0000-0000-0000-000000000002"

    def __init__(self):
        super().__init__()
        self.subjects, self.faces, self.images, self.cache = [], {}, {}, {}
        self.stubborn, self.sees_faces, self.has_stale_cache = set(), True, False
        self._draw = random.Random(0)

    def add(self, subject, photos):
        self.subjects.append(subject)
        self.cache[subject] = list(map(person_in, photos))
        added = {str(uuid.uuid4()): photo for photo in photos}
        self.faces |= dict.fromkeys(added, subject)
        self.images |= added
        return list(added)

    def answer(self, call):
        if (key := call.headers.get("x-api-key")) != self.KEY:
            return 404, {"code": 10, "message": f"Recognition service with API Key {key} not found"}
        path = call.path.removeprefix("/api/v1/recognition/").rstrip("/").split("/")
        match call.method, path:
            case "GET", ["subjects"]:
                return 200, {"subjects": self.subjects}
            case "GET", ["faces"]:
                return 200, self._page(call.query.get("subject", ""), int(call.query["page"]))
            case "GET", ["faces", face, "img"]:
                return 200, self.images.get(face, b"") if face in self.faces else b""
            case "DELETE", ["faces", face]:
                if face not in self.faces:
                    return 404, {"code": 44, "message": "No such face"}
                if face not in self.stubborn:
                    name, _ = self.faces.pop(face), self.images.pop(face)
                    if not (self.has_stale_cache or name in self.faces.values()):
                        self.cache.pop(name, None)
                return 200, {"image_id": face}
            case "DELETE", ["faces"]:
                return self._delete_subject(call.query.get("subject", ""))
            case "DELETE", ["subjects", name] if "/" not in unquote(name):
                return self._delete_subject(unquote(name).partition(";")[0])
            case "POST", ["recognize"] if self.sees_faces:
                return 200, {"result": [{"subjects": self._ranked(call)}]}
            case "POST", ["recognize"]:
                return 400, {"code": 28, "message": "No face is found in the given image"}
        return 404, {"code": 0, "message": "No such route"}

    def _ranked(self, call):
        """One prediction for each stored face, not for each subject."""
        sought = person_in(call.body[call.body.index(b"\xff\xd8") :])
        ranked = [
            {"subject": name, "similarity": 0.98 if person == sought else 0.3}
            for name, people in self.cache.items()
            for person in people
        ]
        ranked.sort(key=lambda prediction: -prediction["similarity"])
        return ranked[: int(call.query.get("prediction_count", 1))]

    def _page(self, subject, number):
        faces = [
            {"image_id": face, "subject": name}
            for face, name in self.faces.items()
            if subject.lower() in ("", name.lower())
        ]
        self._draw.shuffle(faces)
        totals = {"total_pages": (len(faces) + 1) // 2, "total_elements": len(faces)}
        return {"faces": faces[2 * number : 2 * number + 2], **totals}

    def _delete_subject(self, name):
        """It ignores letter case, and without a name it takes everybody. The photos stay."""
        self.subjects = [s for s in self.subjects if name.lower() not in ("", s.lower())]
        self.faces = {f: s for f, s in self.faces.items() if s in self.subjects}
        return 200, {}


class Rekognition(Peer):
    """Its pages hold two items. `stubborn` faces fail inside a successful reply."""

    def __init__(self):
        super().__init__()
        self.faces, self.users, self.stubborn = {}, set(), set()
        self.shown, self.search_fault = {}, None

    def add(self, count, showing=None, **labels):
        added = [str(uuid.uuid4()) for _ in range(count)]
        self.shown |= dict.fromkeys(added, showing)
        self.faces |= {face: {"FaceId": face, **labels} for face in added}
        self.users |= set(filter(None, [labels.get("UserId")]))
        return added

    def answer(self, call):
        given, missing = json.loads(call.body), (400, {"__type": "ResourceNotFoundException"})
        assert call.headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIATEST/")
        if given["CollectionId"] != "staff":
            return missing
        match call.headers["x-amz-target"].partition(".")[2]:
            case "ListFaces":
                return 200, self._page("Faces", list(self.faces.values()), given)
            case "ListUsers":
                return 200, self._page("Users", [{"UserId": u} for u in sorted(self.users)], given)
            case "SearchFacesByImage" if self.search_fault:
                return 400, {"__type": self.search_fault}
            case "SearchFacesByImage":
                return 200, {"FaceMatches": self._matches(given)}
            case "DeleteUser" if given["UserId"] in self.users:
                self.users.remove(given["UserId"])
                for face in self.faces.values():
                    if face.get("UserId") == given["UserId"]:
                        del face["UserId"]
                return 200, {}
            case "DeleteFaces":
                kept = [
                    f for f in given["FaceIds"] if f in self.stubborn or "UserId" in self.faces[f]
                ]
                for face in set(given["FaceIds"]) - set(kept):
                    del self.faces[face]
                reasons = {"Reasons": ["ASSOCIATED_TO_AN_EXISTING_USER"]}
                return 200, {"UnsuccessfulFaceDeletions": [{"FaceId": f, **reasons} for f in kept]}
        return missing

    def _matches(self, given):
        sought = person_in(base64.b64decode(given["Image"]["Bytes"]))
        scored = [
            {"Face": face, "Similarity": 99.5 if self.shown[face_id] == sought else 30.0}
            for face_id, face in self.faces.items()
        ]
        least = given.get("FaceMatchThreshold", 80)
        return [match for match in scored if match["Similarity"] >= least][: given["MaxFaces"]]

    def _page(self, name, items, given):
        start = int(given.get("NextToken", 0))
        following = {"NextToken": str(start + 2)} if start + 2 < len(items) else {}
        return {name: items[start : start + 2], **following}


class Answering(Peer):
    """A system that speaks the protocol of docs/integrating.md."""

    SECRET = "whsec_" + "QUJD" * 8

    def __init__(self):
        super().__init__()
        self.records, self.stubborn, self.signs_as = {}, set(), None

    def add(self, identifier, count):
        added = [uuid.uuid4().hex for _ in range(count)]
        self.records |= dict.fromkeys(added, identifier)
        return added

    def answer(self, call):
        message = Webhook(self.SECRET).verify(call.body, call.headers)
        asked = message["data"]
        if message["type"] == "records.delete":
            for record in set(asked["records"]) - self.stubborn:
                self.records.pop(record, None)
            return 202, {}
        found = [
            record
            for record, owner in self.records.items()
            if owner in asked["identifiers"] or record in asked["records"]
        ]
        body, now = json.dumps({"records": found}), datetime.now(UTC)
        message_id = self.signs_as or call.headers["webhook-id"]
        signed = {
            "webhook-id": message_id,
            "webhook-timestamp": int(now.timestamp()),
            "webhook-signature": Webhook(self.SECRET).sign(message_id, now, body),
        }
        return 200, body.encode(), signed
