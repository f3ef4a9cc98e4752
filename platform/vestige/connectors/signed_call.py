"""Any system that answers two signed calls. docs/integrating.md has the protocol."""

import json
import uuid
from collections.abc import Collection, Set

from pydantic import BaseModel, ValidationError
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from vestige.connectors.base import Connector, ids_of
from vestige.connectors.matches import Record
from vestige.outbound.calls import CallError, Reply, call
from vestige.outbound.signatures import signed_headers

_KIND = "record"


class _Listing(BaseModel):
    records: list[str]


class SignedCall(Connector):
    def find(self, identifiers: Collection[str], known: Set[Record]) -> set[Record]:
        message_id, reply = self._call(
            "records.list", identifiers=sorted(identifiers), records=ids_of(_KIND, known)
        )
        try:
            # Under the call's own id, so that no earlier, empty list can be played back.
            headers = {**reply.headers, "webhook-id": message_id}
            Webhook(self.system.secret).verify(reply.content, headers, json_parse=False)
            listed = _Listing.model_validate_json(reply.content).records
        except WebhookVerificationError:
            raise CallError("Its answer is not signed with our secret, for this call.") from None
        except ValidationError:
            raise CallError("Its answer has no list of 'records'.") from None
        return {Record(_KIND, record) for record in listed}

    def delete(self, records: Set[Record]) -> None:
        self._call("records.delete", records=ids_of(_KIND, records))

    def _call(self, kind: str, **data: list[str]) -> tuple[str, Reply]:
        self.pulse()
        message_id, body = f"call_{uuid.uuid4().hex}", json.dumps({"type": kind, "data": data})
        headers = signed_headers(message_id, body, self.system.secret)
        reply = call("POST", self.system.address, content=body, headers=headers)
        if not reply.is_success:
            raise CallError(f"It answered with status {reply.status}.")
        return message_id, reply
