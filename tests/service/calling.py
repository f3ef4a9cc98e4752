"""Call the API in this process, with a key."""

import base64
import re
from contextlib import contextmanager

import httpx
from django.test import Client

from tests.service.installations import wait_until
from tests.service.steps import user
from vestige.accounts.models import Role, scopes_of
from vestige.workflow.access import api_keys
from vestige.workflow.access.systems import issue_system_key


class Api:
    """`who` is a member of staff, or else a connected system. By default it has all its scopes."""

    def __init__(self, who, scopes=None, **limits):
        if who in Role.values:
            self.key, self.secret = api_keys.issue(
                actor=None,
                owner=user(who),
                name="A test",
                scopes=scopes or scopes_of(who),
                **limits,
            )
        else:
            self.key, self.secret = issue_system_key(
                actor=None, system=who, scopes=scopes or scopes_of(Role.SYSTEM), **limits
            )
        self.client = Client(SERVER_NAME="localhost", HTTP_AUTHORIZATION=f"Bearer {self.secret}")

    def get(self, path, **query):
        return self.client.get(_whole(path), query)

    def post(self, path, body=None, key=None):
        headers = {"Idempotency-Key": key} if key else {}
        return self.client.post(_whole(path), body or {}, "application/json", headers=headers)

    def delete(self, path):
        return self.client.delete(_whole(path))

    def do(self, path, /, **body):
        response = self.post(path, body)
        assert response.status_code < 300, response.text
        return response.json() if response.content else None

    def all(self, path, **query):
        page = self.get(path, **query).json()
        following = page.get("next_cursor")
        rest = self.all(path, **query | {"cursor": following}) if following else []
        return page["results"] + rest

    def upload(self, content):
        upload = self.do("uploads/", size=len(content))
        size = upload["piece_size"]
        for number, start in enumerate(range(0, len(content), size)):
            self.client.put(_whole(f"uploads/{upload['id']}/{number}/"), content[start:][:size])
        return upload["id"]


def _whole(path):
    return path if path.startswith("/") else f"/api/v1/{path}"


def encoded(content):
    return base64.b64encode(content).decode()


def content_of(download):
    return b"".join(download.streaming_content)


@contextmanager
def serving(installation, *flags, **options):
    with installation.running("serve", "--port", "0", *flags, **options) as server:
        yield re.search(r"(http\S+)/", server.stdout.readline())[1]


class Caller:
    """Over HTTP, as a member of staff or with a given key."""

    def __init__(self, role, address, secret=""):
        key = {"Authorization": f"Bearer {secret or Api(role, calls_a_minute=10**6).secret}"}
        self.http = httpx.Client(
            base_url=f"{address}/api/v1/", headers=key, timeout=600, trust_env=False
        )

    def get(self, path):
        return self.http.get(path).raise_for_status()

    def all(self, path):
        return self.get(path).json()["results"]

    def do(self, path, **body):
        answer = self.http.post(path, json=body)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def upload(self, content):
        upload = self.do("uploads/", size=len(content))
        for number, start in enumerate(range(0, len(content), size := upload["piece_size"])):
            self.http.put(f"uploads/{upload['id']}/{number}/", content=content[start:][:size])
        return upload["id"]

    def error_of(self, job):
        path = f"jobs/{job['id']}/"
        wait_until(lambda: self.get(path).json()["state"] in ("done", "failed"))
        return self.get(path).json()["error"]

    def finished(self, job):
        assert self.error_of(job) == ""
