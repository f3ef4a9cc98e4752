"""A table of templates in a real PostgreSQL, and sites that keep nothing else."""

import json

import numpy as np
import pytest

from tests.service.calling import Api
from tests.service.steps import approved, claimed, do, page_one, settled, sought, user, work
from vestige.connectors.sql_table import SqlTable
from vestige.core.errors import ConflictError
from vestige.gallery import model_keys
from vestige.registry.models import RegisteredModel
from vestige.workflow.access import allowed_hosts, sites
from vestige.workflow.casework import closing
from vestige.workflow.casework.approval import approve
from vestige.workflow.lineage import new_keys, table_keys


def connect(table, /, name="Doors", **more):
    allowed_hosts.allow(actor=None, address=table.address)
    return Api("admin").post("systems/tables/", table.settings | {"name": name} | more)


@pytest.fixture
def table(saw_nobody, new_table):
    table = new_table()
    for identifier in ("orl-21", "orl-21", "orl-22"):
        table.add(identifier, "[1,2]")
    return table


@pytest.mark.parametrize("identifier", ["only-here", 'x\'; DELETE FROM "Door Faces"; --', "%"])
def test_somebody_who_is_only_there_is_erased_certified_and_barred(table, identifier):
    connect(table)
    others = table.rows()
    table.add(identifier)
    with pytest.raises(ConflictError, match="Doors holds them"):
        do(closing.close_as_not_found, case := claimed(identifier))
    do(closing.withdraw, case)

    case = settled(do(approve, sought(identifier)))

    assert (case.state, table.rows()) == ("certified", others)
    assert "It held no photo of you" in page_one(case)
    assert Api("engineer").post("people/", {"identifier": identifier}).status_code == 409


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"table": "nothing"}, "no such table"),
        ({"identifier_column": "x"}, "no such column"),
        ({"secret": "wrong"}, "refuses our sign-in"),
        ({"is_plain": False}, "TLS"),
    ],
)
def test_wrong_settings_are_refused_with_the_cause(table, more, cause):
    answer = connect(table, **more)

    assert cause in answer.text
    assert Api("admin").all("systems/") == []


@pytest.mark.parametrize(
    "obstacle",
    [
        'ALTER TABLE "Door Faces" ENABLE ROW LEVEL SECURITY',
        'CREATE RULE keep AS ON DELETE TO "Door Faces" DO INSTEAD NOTHING',
        'ALTER TABLE "Door Faces" RENAME TO moved',
    ],
)
def test_rows_that_are_hidden_or_kept_hold_back_the_certificate(table, obstacle):
    connect(table)
    table.run(obstacle)

    case = settled(approved("orl-21"))

    assert case.state == "pending"
    assert case.tasks.get().cause


def test_a_site_hears_only_of_its_own_people_and_holds_back_only_them(saw_nobody, new_table):
    tables = {"North": new_table(), "South": new_table()}
    for site, table in tables.items():
        sites.add(actor=None, name=site)
        connect(table, f"{site} doors", site=site)
        table.add(f"at-{site}")
        Api("engineer").do("people/", identifier=f"at-{site}", site=site)
    work()
    tables["South"].run('ALTER TABLE "Door Faces" RENAME TO offline')

    north, south, anywhere = (settled(approved(x)) for x in ("at-North", "at-South", "orl-21"))

    assert [case.state for case in (north, south, anywhere)] == ["certified", "pending", "pending"]
    assert [case.tasks.count() for case in (north, south, anywhere)] == [1, 1, 2]
    assert "You are on record only at North" in page_one(north)
    tables["South"].run('ALTER TABLE offline RENAME TO "Door Faces"')
    assert (settled(south).state, tables["South"].rows()) == ("certified", [])


@pytest.mark.real
def test_tables_take_a_new_key_exactly_once_even_after_a_crash(gallery, new_table, monkeypatch):
    model, old = RegisteredModel.objects.get(), np.random.default_rng(0).normal(size=128)
    written = {
        "vector(128)": json.dumps(old.tolist()),
        "real[]": old.tolist(),
        "jsonb": json.dumps(old.tolist()),
        "bytea": old.astype("<f4").tobytes(),
    }
    tables = {kind: new_table(kind) for kind in written}
    for kind, table in tables.items():
        table.add("orl-21", written[kind])
        connect(table, kind, template_column="face", model=str(model.id))
    new_keys.request(actor=user("engineer"), model=model)
    work()
    key, migrate = model_keys.read(model.id, 1), SqlTable.migrate

    def migrated(kind):
        job = table_keys.request(actor=user("engineer"), version=model.live, system=kind)
        work()
        job.refresh_from_db()
        return job.outcome or job.error

    tables["jsonb"].add("short", "[1, 2]")
    before = tables["jsonb"].rows()
    assert "no template of 128 numbers" in migrated("jsonb")
    assert tables["jsonb"].rows() == before
    tables["jsonb"].run("""DELETE FROM "Door Faces" WHERE "badge id" = 'short'""")
    with monkeypatch.context() as patch:
        patch.setattr(SqlTable, "migrate", lambda *given: migrate(*given) / 0)
        assert migrated("real[]") == "An earlier try did it."
    assert model_keys.read(model.id, 1) is not None
    assert {migrated(kind) for kind in written.keys() - {"real[]"}} == {"Templates migrated: 1."}

    for kind, table in tables.items():
        ((_, text),) = table.rows()
        is_raw = kind == "bytea"
        new = np.frombuffer(bytes.fromhex(text[2:]), "<f4") if is_raw else text[1:-1].split(",")
        np.testing.assert_allclose(np.array(new, float), old @ key, atol=1e-5)
    new_keys.destroy_spent()
    assert model_keys.read(model.id, 1) is None
