"""A table of templates in a real PostgreSQL, and sites that keep nothing else."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.service.calling import Api
from tests.service.installations import wait_until
from tests.service.steps import approved, claimed, do, page_one, settled, sought, user, work
from tests.service.tables import AUTHORITY
from vestige.connectors.notes import Notes
from vestige.connectors.sql_templates import SqlTemplates
from vestige.core.errors import ConflictError
from vestige.gallery import model_keys
from vestige.organisation.models import OutsideSystem
from vestige.registry.models import RegisteredModel
from vestige.workflow.access import allowed_hosts, sites
from vestige.workflow.casework.endings import closing, nothing_held
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.registry import new_keys, table_keys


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
        do(nothing_held.close_as_not_found, case := claimed(identifier))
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


FACES = '"Door Faces"'
UNIQUE = (
    f"""DELETE FROM {FACES} WHERE ctid = '(0,1)'; ALTER TABLE {FACES} ADD UNIQUE ("badge id")"""
)


def trigger(body, event="AFTER DELETE"):
    return (
        f"CREATE TABLE other (LIKE {FACES}); INSERT INTO other VALUES ('x');"
        "CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER "
        f"AS $$BEGIN {body}; END$$;"
        f"CREATE TRIGGER acting {event} ON {FACES} FOR EACH ROW EXECUTE FUNCTION act()"
    )


def child(on_delete, more=""):
    return (
        f"{UNIQUE}; CREATE TABLE photos "
        f'(owner text REFERENCES {FACES} ("badge id") ON DELETE {on_delete} {more});'
        "INSERT INTO photos VALUES ('orl-21'), ('orl-22')"
    )


KEEPING = {
    "is a view": f"ALTER TABLE {FACES} RENAME TO stored; ALTER TABLE stored ADD gone bool;"
    f"CREATE VIEW {FACES} AS SELECT * FROM stored WHERE gone IS NULL;"
    f"GRANT ALL ON {FACES} TO vestige",
    "trigger acting may keep": trigger("INSERT INTO other SELECT OLD.*; RETURN OLD"),
    "trigger acting may": trigger("INSERT INTO other SELECT NEW.*; RETURN NEW", "AFTER UPDATE"),
    "rows of photos would stay": child("SET NULL"),
    "cascades to photos": child("CASCADE", ', "badge id" text'),
    "view snapshot keeps": f"CREATE MATERIALIZED VIEW snapshot AS TABLE {FACES}",
}
SHOWN_BY_DELETING = {
    "other people's too (1)": f"{UNIQUE}; ALTER TABLE {FACES} ADD host text REFERENCES {FACES} "
    f"""("badge id") ON DELETE CASCADE; UPDATE {FACES} SET host = 'orl-21'""",
    "would write others": trigger("UPDATE other SET face = OLD.face; RETURN OLD"),
}


@pytest.mark.parametrize("cause", KEEPING | SHOWN_BY_DELETING)
def test_a_deletion_that_would_keep_them_or_take_others_is_not_made(table, cause):
    connect(table)
    table.run((KEEPING | SHOWN_BY_DELETING)[cause])
    before, case = table.rows(), settled(approved("orl-21"))

    assert (case.state, table.rows()) == ("pending", before)
    assert cause in case.tasks.get().cause
    assert (cause in connect(table, "Again").text) == (cause in KEEPING)


def test_an_ordinary_schema_needs_no_further_step(table):
    table.run(child("CASCADE"))
    table.run(trigger("PERFORM pg_notify('doors', TG_OP); RETURN OLD", "AFTER INSERT OR DELETE"))
    assert connect(table).json()["warning"] == ""

    assert settled(approved("orl-21")).state == "certified"
    assert (table.people(), table.run("TABLE photos")) == (["orl-22"], [("orl-22",)])


def test_labels_that_are_paths_get_a_warning_and_go_to_an_officer(table, client_of):
    table.add("faces/orl-23/1.jpg")
    assert "look like paths" in connect(table).json()["warning"]
    assert "look like paths" in client_of("admin").get("/settings/systems/").text

    case = settled(approved("orl-23"))

    (match,) = Notes(case.tasks.get().id).undecided()
    assert (case.state, match.labels) == ("pending", ("faces/orl-23/1.jpg",))


def test_tls_trusts_the_usual_authorities(table, tmp_path, monkeypatch):
    (root := tmp_path / "root.pem").write_bytes(AUTHORITY.pem)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setattr("certifi.where", lambda: str(root))
    table.address = table.address.replace("127.0.0.1", "localhost")

    assert connect(table, address=table.address, is_plain=False).json()["name"] == "Doors"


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
    assert "You have been on record only at North" in page_one(north)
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
        "bytea big": old.astype(">f4").tobytes(),
    }
    tables = {kind: new_table(kind.removesuffix(" big")) for kind in written}
    for kind, table in tables.items():
        table.add("orl-21", written[kind])
        connect(table, kind, template_column="face", model=str(model.id))
    new_keys.request(actor=user("engineer"), model=model)
    work()
    key, migrate = model_keys.read(model.id, 1), SqlTemplates.migrate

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
        patch.setattr(SqlTemplates, "migrate", lambda *given: migrate(*given) / 0)
        assert migrated("real[]") == "An earlier try did it."
    assert model_keys.read(model.id, 1) is not None
    assert {migrated(kind) for kind in written.keys() - {"real[]"}} == {"Templates migrated: 1."}

    for kind, table in tables.items():
        ((_, text),) = table.rows()
        order = {"bytea": "<f4", "bytea big": ">f4"}.get(kind)
        new = np.frombuffer(bytes.fromhex(text[2:]), order) if order else text[1:-1].split(",")
        np.testing.assert_allclose(np.array(new, float), old @ key, atol=1e-5)
    new_keys.destroy_spent()
    assert model_keys.read(model.id, 1) is None


@pytest.fixture
def keyed(gallery, new_table):
    """A table of templates that lean one way, connected under two names, and a new key."""
    model, table, random = RegisteredModel.objects.get(), new_table(), np.random.default_rng(0)
    table.old = random.normal(size=128) + random.normal(size=(4, 128)) / 2
    for number, template in enumerate(table.old[:3]):
        table.add(f"p{number}", json.dumps(template.tolist()))
    for name in ("Doors", "Gates"):
        connect(table, name, template_column="face", model=str(model.id))
    new_keys.request(actor=user("engineer"), model=model)
    work()
    table.key, table.version = model_keys.read(model.id, 1), model.live
    return table


def migrate(table, name):
    job = table_keys.request(actor=user("engineer"), version=table.version, system=name)
    work()
    job.refresh_from_db()
    return job.outcome or job.error


def has_key(table):
    return model_keys.read(table.version.model_id, 1) is not None


@pytest.mark.real
def test_a_table_under_two_names_is_migrated_once(keyed):
    assert [migrate(keyed, n)[:10] for n in ("Doors", "Gates")] == ["Templates ", "An earlier"]
    now = [json.loads(text) for _, text in keyed.rows()]
    np.testing.assert_allclose(now, keyed.old[:3] @ keyed.key, atol=1e-5)
    assert not has_key(keyed)


@pytest.mark.real
def test_a_column_that_spoils_the_templates_is_left_as_it_was(keyed):
    keyed.run(f"ALTER TABLE {FACES} ALTER face TYPE numeric(2, 0)[] USING face::real[]")
    before = keyed.rows()
    assert "did not keep the templates" in migrate(keyed, "Doors")
    assert keyed.rows() == before


@pytest.mark.real
def test_a_row_that_waited_for_the_migration_keeps_the_key(keyed, monkeypatch):
    OutsideSystem.objects.filter(name="Gates").delete()
    real, waiting = SqlTemplates.migrate, "SELECT 1 FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor(1) as pool:

        def beside_a_writer(table, key, parts, before_commit):
            def commit(transaction):
                pool.submit(keyed.add, "late", json.dumps(keyed.old[3].tolist()))
                wait_until(lambda: keyed.run(waiting))
                before_commit(transaction)

            return real(table, key, parts, commit)

        monkeypatch.setattr(SqlTemplates, "migrate", beside_a_writer)
        assert "written to it since (1)" in migrate(keyed, "Doors")
    assert has_key(keyed)


@pytest.mark.real
@pytest.mark.parametrize("is_old", [True, False])
def test_the_key_stays_for_an_old_template_that_came_later(keyed, is_old):
    OutsideSystem.objects.filter(name="Gates").update(way="staff")
    migrate(keyed, "Doors")
    keyed.add("later", json.dumps((keyed.old[3] if is_old else keyed.old[3] @ keyed.key).tolist()))
    confirmed = {"version": keyed.version, "outcome": "migrated", "key_is_deleted": True}
    new_keys.confirm(actor=user("engineer"), system="Gates", **confirmed)
    assert has_key(keyed) == is_old
    if is_old:
        new_keys.confirm(actor=user("engineer"), system="Doors", **confirmed)
    assert not has_key(keyed)


@pytest.mark.parametrize("seed", range(6))
def test_a_tables_owner_makes_nothing_untrue(table, seed):
    """They add and edit rows, and change the schema. The judge reads every table itself."""
    chance, cases, certified = random.Random(seed), {}, set()
    kept = Counter(table.people())
    history = trigger("INSERT INTO other SELECT OLD.*; RETURN OLD")
    hazards = {
        history: "DROP TABLE other; DROP FUNCTION act CASCADE",
        f"CREATE MATERIALIZED VIEW other AS TABLE {FACES}": "DROP MATERIALIZED VIEW other",
        f"CREATE RULE k AS ON DELETE TO {FACES} DO INSTEAD NOTHING": f"DROP RULE k ON {FACES}",
        f"ALTER TABLE {FACES} RENAME TO other": f"ALTER TABLE other RENAME TO {FACES}",
    }
    connect(table)
    undo = ""
    for step in [*chance.choices(("add", "edit", "alter", "ask", "wait"), k=10), "ask", "end"]:
        who, other = chance.sample(["orl-21", "orl-22", "orl-23"], 2)
        name = "other" if "RENAME" in undo else FACES
        if step == "add" and who not in certified:
            table.run(f"INSERT INTO {name} VALUES (%s)", who)
            kept[who] += 1
        elif step == "edit" and other not in certified and who not in cases:
            table.run(f'UPDATE {name} SET "badge id" = %s WHERE "badge id" = %s', other, who)
            kept[other] += kept.pop(who, 0)
        elif step in ("alter", "end") and undo:
            table.run(undo)
            undo = ""
        elif step == "alter":
            table.run(hazard := chance.choice(sorted(hazards)))
            undo = hazards[hazard]
        elif step == "ask" and who not in cases:
            cases[who] = approved(who)
        if step in ("wait", "end"):
            certified = {
                who
                for who, case in cases.items()
                if who in certified or settled(case).state == "certified"
            }
        tables = table.run(
            "SELECT oid::regclass::text FROM pg_class WHERE relname IN ('Door Faces', 'other')"
        )
        rows = {
            name: Counter(label for (label,) in table.run(f'SELECT "badge id" FROM {name}'))
            for (name,) in tables
        }
        assert not any(held[who] for held in rows.values() for who in certified)
        own = rows.get(FACES) if FACES in rows else rows["other"]
        assert all(own[who] == count for who, count in kept.items() if who not in cases)
    assert certified == set(cases)
