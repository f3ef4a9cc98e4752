"""An enrolment system that knows the OpenAPI document, and nothing else of Vestige."""

import base64
import time
import uuid

import httpx
import jsonschema


class Client:
    """Each call and answer is checked against the document."""

    def __init__(self, document_url, key):
        self._http = httpx.Client(trust_env=False, timeout=None)
        self._url, self._key = httpx.URL(document_url), key
        self._document = self._http.get(document_url).json()
        self._operations = {
            operation["operationId"]: (method, path, operation)
            for path, item in self._document["paths"].items()
            for method, operation in item.items()
        }

    def __call__(self, name, body=None, **given):
        method, path, operation = self._operations[name]
        places = {p["name"]: p["in"] for p in operation.get("parameters", ())}
        headers = {"Idempotency-Key": str(uuid.uuid4())} if "Idempotency-Key" in places else {}
        for scheme in operation["security"][0]:
            kind = self._document["components"]["securitySchemes"][scheme]["scheme"]
            headers["Authorization"] = f"{kind.title()} {self._key}"
        if body is not None:
            self._check(body, operation["requestBody"])
        response = self._http.request(
            method,
            self._url.join(path.format_map(given)),
            params={name: value for name, value in given.items() if places[name] == "query"},
            json=body,
            headers=headers,
        )
        assert response.is_success, response.text
        described = operation["responses"][str(response.status_code)]
        assert response.headers["Content-Type"] in described["content"]
        if "application/json" not in described["content"]:
            return response.content
        self._check(response.json(), described)
        return response.json()

    def check_event(self, event):
        self._check(event, self._document["webhooks"]["event"]["post"]["requestBody"])

    def _check(self, value, described):
        schema = described["content"]["application/json"]["schema"]
        whole = schema | {"components": self._document["components"]}
        jsonschema.Draft202012Validator(whole).validate(value)


def enrol_and_erase(call, receiver, identifier, photos, own_records):
    """Returns the certificate's status and file, and the trust root."""

    def heard(kind):
        give_up = time.monotonic() + 900  # It only stops a hang.
        while not (found := [e for e in receiver.events if e["type"] in (kind, "job.failed")]):
            assert time.monotonic() < give_up, f"No {kind} came."
            time.sleep(0.1)
        assert found[0]["type"] == kind, call("get_job", job_id=found[0]["data"]["job_id"])
        return found[0]["data"]

    receiver.secret = call("add_webhook", {"url": receiver.url})["secret"]
    sent = [{"content": base64.b64encode(content).decode(), "use": use} for content, use in photos]
    job = call("enrol_person", {"identifier": identifier, "photos": sent, "declared_in": "Run 7"})
    assert heard("job.done")["job_id"] == job["id"]
    request = call("file_request", {"subject": identifier, "proof": "account"})

    task = call("get_task", task_id=heard("task.due")["task_id"])
    own_records -= set(task["identifiers"])
    confirmation = {"outcome": "erased", "identifiers": task["identifiers"]}
    call("confirm_task", confirmation, task_id=task["id"])

    heard("certificate.issued")
    issued = {"certificate_id": call("get_request", request_id=request["id"])["certificate_id"]}
    return (
        call("get_certificate", **issued),
        call("download_certificate", **issued),
        call("download_trust_root"),
    )
