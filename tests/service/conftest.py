"""Each slow state is built once, and every test gets a copy of it."""

from datetime import timedelta

import pytest
from django.core.management import call_command
from django.test import Client, override_settings
from django.utils import timezone

from tests.service import steps
from tests.service.installations import Installation
from tests.service.peers import Mailbox
from unlearning.progress import silent
from vestige.accounts.duties import STAFF
from vestige.cases.models import Case
from vestige.demo.population import MODEL_NAME, populate
from vestige.workflow.access.credentials import issue_credentials
from vestige.workflow.lineage.registration import register_model


@pytest.fixture(scope="session")
def _blank(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("blank")) as installation:
        with installation.active():
            call_command("migrate", verbosity=0)
            for role in STAFF:
                issue_credentials(username=role.value, role=role)
        yield installation


@pytest.fixture(scope="session")
def _gallery(tmp_path_factory, _blank, pretrained):
    with Installation(tmp_path_factory.mktemp("gallery"), _blank) as installation:
        with installation.active():
            register_model(name="dlib", opened=pretrained)
            for person in (f"orl-{number}" for number in range(21, 29)):
                steps.enrol(person, steps.photos_of(person)[:3])
        yield installation


@pytest.fixture(scope="session")
def _enrolled(tmp_path_factory, _blank, tuned):
    with Installation(tmp_path_factory.mktemp("enrolled"), _blank) as installation:
        with installation.active():
            register_model(name=MODEL_NAME, opened=tuned)
            populate(silent)
        yield installation


@pytest.fixture(scope="session")
def _audited(tmp_path_factory, _enrolled):
    with Installation(tmp_path_factory.mktemp("audited"), _enrolled) as installation:
        with installation.active():
            steps.work(steps.approved())
        yield installation


@pytest.fixture
def blank(tmp_path, _blank):
    """Somebody in each role, and nothing else."""
    with Installation(tmp_path, _blank) as installation, installation.active():
        yield installation


@pytest.fixture
def gallery(tmp_path, _gallery):
    """dlib's model, and eight people on whom it was not trained."""
    with Installation(tmp_path, _gallery) as installation, installation.active():
        yield installation


@pytest.fixture
def enrolled(tmp_path, _enrolled):
    """The demo's model and its 40 people."""
    with Installation(tmp_path, _enrolled) as installation, installation.active():
        yield installation


@pytest.fixture
def audited(tmp_path, _audited):
    """The same, with one erasure that waits for its review."""
    with Installation(tmp_path, _audited) as installation, installation.active():
        yield installation


@pytest.fixture
def case(audited):
    return Case.objects.get()


@pytest.fixture
def mailbox():
    with Mailbox() as mailbox, override_settings(**mailbox.settings):
        yield mailbox


@pytest.fixture
def on_day(monkeypatch):
    """Move the calendar by some days. The clock stays."""
    real = timezone.localdate

    def on_day(days):
        monkeypatch.setattr(
            timezone, "localdate", lambda at=None: real(at) if at else real() + timedelta(days)
        )

    return on_day


@pytest.fixture
def client_of():
    def client_of(name):
        client = Client(SERVER_NAME="localhost")
        if name:
            client.force_login(steps.user(name))
        return client

    return client_of
