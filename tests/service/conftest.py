"""Each slow state is built once, and every test gets a copy of it.

Its models are tiny, unless the test is marked `real`.
"""

from contextlib import ExitStack
from datetime import timedelta
from functools import cache

import pytest
from django.core.management import call_command
from django.test import Client, override_settings
from django.utils import timezone

from tests.service import sets, steps
from tests.service.buckets import s3_server
from tests.service.installations import Installation
from tests.service.peers import Mailbox
from tests.service.tables import table_server
from tests.tiny import TinyModel
from unlearning.face.orl_testbed import fine_tuned_model, pretrained_model
from unlearning.progress import silent
from vestige.accounts.models import STAFF
from vestige.cases.models import Case
from vestige.demo.population import MODEL_NAME, populate
from vestige.registry.models import RegisteredModel
from vestige.workflow.access.team import issue_credentials
from vestige.workflow.registry.declarations import declare
from vestige.workflow.registry.registration import register_model


@pytest.fixture(scope="session")
def _blank(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("blank")) as installation:
        with installation.active():
            call_command("migrate", verbosity=0)
            for role in STAFF:
                issue_credentials(username=role.value, role=role)
        yield installation


@pytest.fixture(scope="session")
def states(tmp_path_factory, _blank):
    """Gives the installation that is in a named state."""

    @cache
    def state(name, is_real):
        earlier = state("enrolled", is_real) if name == "audited" else _blank
        made = Installation(tmp_path_factory.mktemp(name), earlier, is_tiny=not is_real)
        with stack.enter_context(made).active():
            {"gallery": _gallery, "enrolled": _enrolled, "audited": _audited}[name](is_real)
        return made

    with ExitStack() as stack:
        yield state


def _gallery(is_real):
    register_model(name="dlib", opened=_pretrained(is_real))
    steps.keep_no_training_sets()
    for person in (f"orl-{number}" for number in range(21, 29)):
        steps.enrol(person, steps.photos_of(person)[:3])


def _enrolled(is_real):
    register_model(name=MODEL_NAME, opened=_tuned(is_real))
    steps.keep_no_training_sets()
    populate(silent)


def _audited(is_real):
    steps.work(steps.approved())


@cache
def _pretrained(is_real):
    return pretrained_model() if is_real else TinyModel.called("pretrained")


@cache
def _tuned(is_real):
    return fine_tuned_model() if is_real else TinyModel.called("tuned")


@pytest.fixture
def is_real(request):
    return bool(request.node.get_closest_marker("real"))


@pytest.fixture
def untrained(is_real):
    """The model of `gallery`, which has seen nobody."""
    return _pretrained(is_real)


@pytest.fixture
def trained(is_real):
    """The model of `enrolled`."""
    return _tuned(is_real)


@pytest.fixture
def blank(tmp_path, _blank):
    """Somebody in each role, and nothing else."""
    with Installation(tmp_path, _blank) as installation, installation.active():
        yield installation


@pytest.fixture
def gallery(tmp_path, states, is_real):
    """A model, and eight people on whom it was not trained."""
    with Installation(tmp_path, states("gallery", is_real)) as installation, installation.active():
        yield installation


@pytest.fixture
def enrolled(tmp_path, states, is_real):
    """The demo's model and its 40 people."""
    with Installation(tmp_path, states("enrolled", is_real)) as installation, installation.active():
        yield installation


@pytest.fixture
def audited(tmp_path, states, is_real):
    """The same, with one erasure that waits for its review."""
    with Installation(tmp_path, states("audited", is_real)) as installation, installation.active():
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


@pytest.fixture
def folder(tmp_path, gallery):
    """An unregistered training set of four people, none of whom is enrolled."""
    sets.write(root := tmp_path / "sets" / "faces", sets.FILES)
    with override_settings(TRAINING_FOLDERS=[root.parent]):
        yield root


@pytest.fixture(scope="session")
def new_table():
    with table_server() as new_table:
        yield new_table


@pytest.fixture(scope="module")
def new_bucket(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as new_bucket:
        yield new_bucket


@pytest.fixture
def saw_nobody(gallery):
    """So the model cannot hold even somebody who is not enrolled."""
    declare(RegisteredModel.objects.get().live.sha256, steps.listing(is_complete=True))
