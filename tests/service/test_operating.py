"""What an operator meets: probes, metrics, logs, the doctor, production settings and the move."""

import json
import logging
import shutil

import pytest
from django.test import Client, override_settings
from prometheus_client.parser import text_string_to_metric_families

from tests.service.brokers import redis_for
from tests.service.installations import SERVER, Installation
from tests.service.steps import do, filed, listing, photos_of, unverified, work
from tests.support import only_dejavu
from vestige.core import logs
from vestige.registry.models import RegisteredModel
from vestige.web import cases
from vestige.workflow.casework.planning import approval
from vestige.workflow.registry.declarations import declare

pytestmark = pytest.mark.slow

RANDOM = "q8Zr4Lw1Xc7Vb2Nm"


def test_probes_answer_at_any_address_and_readiness_follows_the_installation(blank):
    probe = Client(SERVER_NAME="10.1.2.3")
    assert [probe.get(path).status_code for path in ("/healthz", "/readyz", "/")] == [200, 200, 400]
    blank.home.unfinished_restore.touch()
    assert [probe.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]


def test_metrics_need_their_token_and_count_what_there_is(gallery):
    work(do(approval.approve, filed("orl-21")))
    do(approval.approve, filed("orl-22"))

    def scraped(token):
        return Client().get("/metrics", headers={"Authorization": f"Bearer {token}"})

    assert scraped("").status_code == 404
    with override_settings(METRICS_TOKEN=RANDOM):
        assert scraped("wröng").status_code == 404
        families = text_string_to_metric_families(scraped(RANDOM).text)
    found = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert found["vestige_requests", "certified"] == found["vestige_requests", "sealing"] == 1
    assert found["vestige_job_wait_seconds", "cpu"] > found["vestige_job_wait_seconds", "gpu"] == 0
    assert (found["vestige_served", "cpu"], found["vestige_requests_overdue",]) == (0, 0)


def test_a_log_has_neither_an_errors_words_nor_a_path(gallery, client_of, caplog, monkeypatch):
    case, name = unverified("orl-21"), "Zoë Quill"
    monkeypatch.setattr(cases, "next_action", lambda case: {}[name])
    (client := client_of("dpo")).raise_request_exception = False
    with caplog.at_level(logging.ERROR):
        assert client.get(case.get_absolute_url()).status_code == 500
    (record,) = caplog.records
    line = json.loads(logs.Json().format(record))
    assert line["message"] == "Status 500 for /requests/<uuid:case_id>/"
    assert ("in case_detail" in line["exception"], line["exception"][-8:]) == (True, "KeyError")
    for written in (str(line), logs.Plain().format(record)):
        assert not any(secret in written for secret in ("Quill", str(case.id)))


def verdicts(installation):
    ran = installation.run("doctor")
    return ran.returncode, {line.split()[1]: line for line in ran.stdout.splitlines()}


@pytest.mark.thorough
def test_the_doctor_passes_a_sound_installation_and_names_each_fault(gallery, tmp_path):
    with redis_for(gallery):
        status, lines = verdicts(gallery)
    assert status == 0, lines
    assert {name for name, line in lines.items() if not line.startswith("ok")} == {
        "workers",
        "keys",
    }
    RegisteredModel.objects.get().live.path.write_bytes(b"damaged")
    gallery.environment |= {
        "VESTIGE_SIGNING_KEY": "missing.p12",
        "VESTIGE_ORGANISATION": "北京大学",
        "FONTCONFIG_FILE": only_dejavu(tmp_path),
    }
    status, lines = verdicts(gallery)
    faults = {name for name, line in lines.items() if line.startswith("fault")}
    assert (status, faults) == (1, {"broker", "storage", "keys", "fonts"})
    assert "k3Jx" not in str(lines)


def test_production_refuses_weak_secrets_and_passes_djangos_checks(tmp_path):
    with Installation(tmp_path, keys=tmp_path / "keys") as installation:
        installation.environment |= {
            "VESTIGE_PRODUCTION": "1",
            "VESTIGE_DATABASE_URL": "postgresql://vestige:change-me-before-you-start@127.0.0.1/x",
            "VESTIGE_BROKER_URL": "redis://127.0.0.1/0",
        }
        refused = installation.run("check", "--deploy")
        assert (refused.returncode, refused.stderr.count("\n- ")) == (2, 3)
        installation.environment |= {
            "VESTIGE_PUBLIC_URL": "https://privacy.example.org",
            "VESTIGE_DATABASE_URL": f"postgresql://vestige:{RANDOM}@127.0.0.1/x",
            "VESTIGE_BROKER_URL": f"redis://:{RANDOM}@127.0.0.1/0",
        }
        checked = installation.run("check", "--deploy", "--fail-level=WARNING", "--tag=security")
        assert checked.returncode == 0, checked.stderr


@pytest.fixture
def embedded(tmp_path):
    """It has a PostgreSQL database if there is a server, and begins without it."""
    with Installation(tmp_path) as installation:
        installation.environment["VESTIGE_DATABASE_URL"] = ""
        yield installation


@pytest.mark.thorough
def test_a_move_is_refused_without_a_database_and_while_it_is_served(embedded):
    with embedded.running("serve", "--port", "0") as server:
        server.stdout.readline()
        assert "Stop every server" in embedded.run("move-to-postgres").stderr
    assert "VESTIGE_DATABASE_URL" in embedded.run("move-to-postgres").stderr


if SERVER:

    def test_after_a_move_to_postgres_an_erasure_leaves_nothing(embedded, pretrained, tmp_path):
        (tmp_path / "model.dat").write_bytes(pretrained.content)
        for person in ("orl-21", "orl-22"):
            (folder := tmp_path / "photos" / person).mkdir(parents=True)
            for number, content in enumerate(photos_of(person)[:3]):
                (folder / f"{number}.pgm").write_bytes(content)
        for command in (
            ("user", "issue", "dpo", "--role=dpo"),
            ("model", "register", "dlib", "--search=1:1", "--model", tmp_path / "model.dat"),
            ("import", "photos", tmp_path / "photos"),
        ):
            assert (ran := embedded.run(*command)).returncode == 0, ran.stderr
        kept = shutil.copy(embedded.home.database, tmp_path / "kept")
        embedded.environment["VESTIGE_DATABASE_URL"] = embedded.url
        assert "Moved 2 people" in (ran := embedded.run("move-to-postgres")).stdout, ran.stderr
        assert not any(path.exists() for path in (embedded.home.database, embedded.home.vectors))
        with embedded.active():
            declare(RegisteredModel.objects.get().live.sha256, listing(is_complete=True))
            case = work(do(approval.approve, filed("orl-21")))
        assert (case.state, case.stores_finding["figures"]["vectors"]["before"] > 0) == (
            "certified",
            True,
        )
        shutil.copy(kept, embedded.home.database)
        assert "holds other data" in embedded.run("move-to-postgres").stderr
