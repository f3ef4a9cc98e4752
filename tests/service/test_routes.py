"""Every route: as every role, as a stranger, and in a real browser."""

import re
from collections import Counter
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest
from django.apps import apps
from django.test import Client, override_settings
from django.urls import URLResolver, get_resolver, resolve, reverse

from tests.service.browsing import Visitor, chromium
from tests.service.busy import write_lock_held
from tests.service.calling import Api
from tests.service.filling import Filler
from tests.service.installations import Installation
from tests.service.peers import Mailbox
from tests.service.routes import ANYBODY, MARKUP, STAFF, build
from tests.service.steps import user
from tests.service.test_opendsr import REQUESTS, request_for
from vestige.events.models import Delivery
from vestige.jobs import presence
from vestige.ledger import services as ledger
from vestige.ledger.models import Entry
from vestige.registry.models import Deployment
from vestige.urls import OPERATIONS
from vestige.workflow.registry import deployments

pytestmark = pytest.mark.slow

# Each viewing and each download really happens, and one step may tell several systems.
LOGGED_EACH_TIME = (
    *(
        "faces.viewed",
        "weights.downloaded",
        "model.key_downloaded",
        "person.copy_given",
        "copy.given",
    ),
    *("export.downloaded", "ledger.exported", "task.due", "restriction.due"),
)
# These need a peer, a real file or another state, so they are only seen to be refused alike.
REFUSED = {
    *("public-code", "countersign", "export-deleted", "key-download", "model-threshold"),
    *("model-new-key", "deployment-confirm", "system-connect", "set-register", "set-remove"),
    *("shards-train", "shards-release", "checkpoints-register", "set-unread"),
    *("deployment-slip", "case-erased-before"),
}
# These are put on record before anything is given, so they wait their turn as writers do.
RECORDED_READS = {"attachment", "download_attachment", "case-export"}
# The tables whose rows an address of the API may name.
NAMED_BY = {
    "person": "gallery.Person",
    "request": "cases.Case",
    "task": "cases.Task",
    "job": "jobs.Job",
    "report": "reviews.AuditReport",
    "certificate": "certificates.Certificate",
    "webhook": "events.Webhook",
    "model": "registry.RegisteredModel",
    "version": "registry.ModelVersion",
    "deployment": "registry.Deployment",
    "set": "organisation.OutsideSystem",
    "folder": "organisation.OutsideSystem",
}


@dataclass
class Outcome:
    """Of sending one form twice."""

    answers: set
    actions: Counter
    mails: int

    @property
    def is_doubled(self):
        return max(len(self.answers), self.mails, *self.actions.values()) > 1

    @property
    def is_refused(self):
        return any(status >= 400 for status, _ in self.answers)


@pytest.fixture(scope="module")
def original(tmp_path_factory, states):
    with Installation(tmp_path_factory.mktemp("world"), states("audited", True)) as installation:
        folder = installation.set_folder = tmp_path_factory.mktemp("set")
        with installation.active(), override_settings(TRAINING_FOLDERS=[folder]):
            installation.routes, installation.answers = build(folder)
        yield installation


@pytest.fixture
def world(tmp_path, original):
    with Installation(tmp_path, original) as installation, installation.active():
        installation.routes = {
            name: (reverse(name.partition(":")[0], args=route.arguments), route)
            for name, route in original.routes.items()
        }
        yield installation


def names_in(patterns):
    for pattern in patterns:
        is_group = isinstance(pattern, URLResolver)
        yield from names_in(pattern.url_patterns) if is_group else [pattern.name]


def client(role):
    if role == "stranger":
        return Client(SERVER_NAME="localhost")
    signed_in = Client(SERVER_NAME="localhost")
    signed_in.force_login(user(role))
    return signed_in


def role_for(name, route):
    if name in ("overview", "case-list"):
        return "dpo"
    return {ANYBODY: "stranger", STAFF: "admin"}.get(route.roles, route.roles.split()[0])


def answer(caller, address, method):
    return getattr(caller, method)(address, {"confirmed": "yes"} if method == "post" else None)


def test_every_route_as_every_role_and_as_a_stranger(world):
    # test_api_access.py tries those that take a key.
    pages = {name for name in names_in(get_resolver().url_patterns) if not name.startswith("api.")}
    assert {name.partition(":")[0] for name in world.routes} == pages
    clients, entries = {role: client(role) for role in ANYBODY.split()}, Entry.objects.count()
    for name, (address, route) in world.routes.items():
        for role in set(clients) - set(route.roles.split()):
            answers = [answer(clients[role], address, method) for method in ("get", "post")]
            if role == "stranger":
                assert all(one.url.startswith("/sign-in/") for one in answers), name
            else:
                statuses = {one.status_code for one in answers} - {405}
                assert statuses == {403}, (name, role)
    assert Entry.objects.count() == entries

    for name, (address, route) in world.routes.items():
        for role in route.roles.split():
            got = answer(clients[role], address, "get")
            if got.status_code == 405:
                got = answer(clients[role], address, "post")
            assert got.status_code not in (401, 403) and got.status_code < 500, (name, role)  # noqa: PT018
            assert "default-src 'none'" in got["Content-Security-Policy"]
            if route.is_page and role == route.roles.split()[0] and not name.startswith("account_"):
                assert got.status_code == 200, name
            if got.get("Content-Type", "").startswith("text/html"):
                assert MARKUP not in got.text, name
                if role != "dpo" and "status" not in name:
                    assert not re.search("Zoë|zoe@", got.text), (name, role)


@pytest.mark.thorough
def test_no_read_waits_for_a_writer_unless_it_must_be_put_on_record(world, monkeypatch):
    reads = [
        (name.partition(":")[0], client(role_for(name, route)), address)
        for name, (address, route) in world.routes.items()
    ]
    reads += [(path, client("stranger"), path) for path in ("/healthz", "/readyz", "/metrics")]
    keys = [Api(who) for who in ("dpo", "engineer", "auditor", "admin", f"Doors {MARKUP}")]
    keys[0].post(REQUESTS, sent := request_for("orl-12"))
    _, secret = deployments.issue_key(actor=None, deployment=Deployment.objects.get())
    device = Client(SERVER_NAME="localhost", HTTP_AUTHORIZATION=f"Bearer {secret}")
    Delivery.objects.update(log=[])  # The made-up one lacks what the API shows.
    known = {"subject_request": sent["subject_request_id"]}
    known["attachment"] = world.routes["attachment"][1].arguments[1]
    owners = {"release": device, "events": keys[-1].client}
    for operation in (each for each in OPERATIONS if each.method == "get"):
        allowed = (api.client for api in keys if api.key.allows(operation.scope))
        caller = owners.get(operation.scope) or next(allowed, client("stranger"))
        reads += [(operation.id, caller, each) for each in addresses_of(operation, known)]
    # The workers have since gone.
    monkeypatch.setattr(presence, "_LIFE", 0.001)
    presence.announce(presence.ROLES)

    waited, answered = set(), set()
    with write_lock_held() as waits, override_settings(METRICS_TOKEN="token"):
        for name, caller, address in reads:
            caller.raise_request_exception = False
            token = {"Authorization": "Bearer token"} if name == "/metrics" else {}
            status = caller.get(address, headers=token).status_code
            assert (status >= 500) == bool(waits), (name, status)
            (waited if waits else answered).update([name] * (bool(waits) or status == 200))
            waits.clear()
    assert waited == RECORDED_READS
    # test_long_lists.py has a preview to read.
    operations = {each.id for each in OPERATIONS if each.method == "get"}
    assert operations - answered - waited == {"get_preview"}


def addresses_of(operation, known):
    """With each row that its parameters could name."""
    addresses = [f"/{operation.path}"]
    for whole, name in re.findall(r"(<\w+:(\w+)_id>)", operation.path):
        rows = NAMED_BY.get(name) and apps.get_model(NAMED_BY[name]).objects
        ids = rows.values_list("pk", flat=True) if rows else [known[name]]
        addresses = [each.replace(whole, str(pk)) for each in addresses for pk in ids]
    return addresses


def test_every_page_passes_axe_and_fits_a_phone(world):
    sessions = {role: client(role).cookies["sessionid"].value for role in STAFF.split()}
    with (
        Mailbox() as mailbox,
        world.running("serve", "--port", "0", **mailbox.environment) as server,
        chromium() as browser,
    ):
        address = re.search(r"(http\S+)/", server.stdout.readline())[1]
        visitors = {role: Visitor(browser, address) for role in ANYBODY.split()}
        for role, session in sessions.items():
            cookie = {"name": "sessionid", "value": session, "url": address}
            visitors[role].page.context.add_cookies([cookie])
        for name, (path, route) in world.routes.items():
            if route.is_page:
                visitor = visitors[role_for(name, route)]
                assert visitor.go(path).status == 200, name
                visitor.check(name.replace(":", "-"))

        reader = visitors["stranger"]
        reader.go("/api/v1/docs/")
        # Swagger UI draws only the operations that are in view.
        reader.page.get_by_text("Enrol somebody, or add to their photos", exact=True).click()
        reader.sees("Idempotency-Key")
        reader.check_policy("api-reference")

        dpo = visitors["dpo"]
        dpo.go("/requests/")
        dpo.fill({"Tick all": True})
        dpo.page.get_by_label("With the ticked").select_option("approve")
        dpo.press("Continue")
        dpo.check("case-bulk")
        dpo.go(world.routes["case-lookalikes"][0])
        dpo.press("Show the photos")
        dpo.check("case-lookalikes-shown")
        for name, path in (("404", "/no-such-page/"), ("refusal", "/settings/team/")):
            dpo.go(path)
            dpo.check(name)


@pytest.mark.thorough
def test_every_form_sent_twice_at_once_is_done_once(original, tmp_path, mailbox):
    outcomes, sent = {}, set()

    def send(name, route):
        """Says whether the page had a form that no earlier page had."""
        filler = Filler(client(role_for(name, route)).cookies, original.answers.get(name, {}))
        known = len(sent)
        for action, values in filler.forms_at(
            reverse(name.partition(":")[0], args=route.arguments)
        ):
            if (form := (resolve(urlsplit(action).path).url_name, *sorted(values))) in sent:
                continue
            sent.add(form)
            head, mails = ledger.head(), len(mailbox.mails)
            answers = filler.send(action, values, times=2)
            done = Entry.objects.filter(sequence__gt=head).exclude(action__in=LOGGED_EACH_TIME)
            outcomes[name, *form] = Outcome(
                {(answer.status_code, answer.get("Location")) for answer in answers},
                Counter(done.values_list("action", flat=True)),
                len(mailbox.mails) - mails,
            )
        return len(sent) > known

    pages = [
        (name, route)
        for name, route in original.routes.items()
        if route.is_page and not name.startswith(("account", "mfa", "social"))
    ]
    while pages:
        folders = override_settings(TRAINING_FOLDERS=[original.set_folder])
        with Installation(tmp_path, original) as copy, copy.active(), folders:
            while pages and not send(*pages.pop(0)):
                pass
    assert {form: outcome for form, outcome in outcomes.items() if outcome.is_doubled} == {}
    assert {form[1] for form, outcome in outcomes.items() if outcome.is_refused} == REFUSED
    assert sum(bool(outcome.actions) for outcome in outcomes.values()) > 75
