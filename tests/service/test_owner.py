"""An owner with two recognisers, a training set in a bucket, and a site that keeps only templates.

All is done by REST, against a server and a worker. Both recognisers are real.
"""

import re
from contextlib import ExitStack

import pytest

from tests.service.buckets import KEY_ID, SECRET
from tests.service.calling import Caller, encoded, serving
from tests.service.installations import wait_until
from tests.service.steps import photos_of
from vestige.certificates.verifying import verify_certificate
from vestige.gallery import vectors
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.training_sets.index import Index
from vestige.workflow.access import allowed_hosts

pytestmark = pytest.mark.thorough

# Whose face each identifier has. The last of each is the one who sends a selfie.
ENROLLED = {"staff-a": "orl-21", "staff-b": "orl-22", "staff-c": "orl-23", "staff-z": "orl-12"}
TRAINED = {"set-a": "orl-11", "set-b": "orl-13", "set-c": "orl-14", "set-z": "orl-12"}
AT_THE_SITE = ["badge-a", "badge-b", "staff-b", "staff-z"]
ERASED = {"staff-a", "set-a", "badge-a", "staff-z", "set-z"}


def set_up(admin, engineer, pretrained, tuned, bucket, table):
    usual = {"search": "1:1", "declared_in": "The ML team"}
    listed = engineer.upload("\n".join(["person", *TRAINED]).encode())
    for name, model, said in (
        ("Doors", pretrained, {"saw_nobody": True}),
        ("App", tuned, {"manifest": listed, "is_complete": True}),
    ):
        given = {"file": engineer.upload(model.content), "threshold": model.rule.threshold}
        engineer.finished(engineer.do("models/", name=name, **given, **usual, **said))
    ids = {model["name"]: model["id"] for model in engineer.all("models/")}
    engineer.do(f"models/{ids['App']}/no-checkpoints/", is_so=True)
    for site in ("North", "South"):
        admin.do("sites/", name=site)
    admin.do("systems/tables/", name="North doors", site="North", **table.settings)
    for identifier, face in ENROLLED.items():
        photos = [{"content": encoded(photo)} for photo in photos_of(face)[:3]]
        given = {"site": "North" if identifier in AT_THE_SITE else "South", "photos": photos}
        engineer.finished(
            engineer.do("people/", identifier=identifier, model_id=ids["Doors"], **given)
        )
    place = {"location": f"{bucket.bucket.endpoint}/{bucket.bucket.name}/{bucket.key}"}
    place |= {"access_key": KEY_ID, "secret": SECRET, "may_delete": True}
    models = {"model": ids["Doors"], "trained": [ids["App"]]}
    engineer.finished(engineer.do("training-sets/", name="Faces", **place, **models))


def erase(dpo, auditor, subject=None, selfie=None):
    given = {"subject": subject} if subject else {"email": "someone@example.org"}
    path = f"requests/{dpo.do('requests/', proof='document', **given)['id']}/"
    if selfie:
        dpo.do(f"{path}photos/", photos=[encoded(selfie)])
    dpo.do(f"{path}search/")
    dpo.finished(dpo.get(path).json()["job"])
    while found := [f for f in dpo.all(f"{path}look-alikes/") if not f["verdict"]]:
        is_them = selfie and found[0]["identifier"] in ("staff-z", "set-z")
        verdict = "same_person" if is_them else "someone_else"
        dpo.do(f"{path}look-alikes/{found[0]['person_id']}/decide/", verdict=verdict)
    dpo.do(f"{path}approve/")

    def is_certified():
        request = dpo.get(path).json()
        assert request["job"]["state"] != "failed", request["job"]["error"]
        for report in auditor.all("reports/") * (request["state"] == "in_review"):
            if not report["review"]:
                decision = "accept" if report["result"] == "pass" else "qualify"
                auditor.do(f"reports/{report['id']}/review/", decision=decision, reason="As seen.")
        return request["certificate_id"]

    wait_until(is_certified)
    return dpo.get(f"certificates/{is_certified()}/pdf/").content


def everything(bucket, table):
    """What each place holds, under each identifier."""
    held = {("table", label): template for label, template in table.rows()}
    for name in (each["Key"].removeprefix(f"{bucket.key}/") for each in bucket.listing()):
        held[f"bucket {name}", name.partition("/")[0]] = (bucket / name).read_bytes()
    with vectors.open_store() as store:
        for identifier in (*ENROLLED, *TRAINED, *AT_THE_SITE):
            pseudonym = pseudonym_of(identifier)
            for person in Person.objects.filter(pseudonym=pseudonym):
                held["gallery", identifier] = set(person.photos.values_list("id"))
            if entries := Index.all(store)[0].entries(pseudonym):
                held["index", identifier] = {entry.vector.tobytes() for entry in entries}
    return held


def test_four_people_are_erased_wherever_they_are(
    blank, pretrained, tuned, new_bucket, new_table, tmp_path
):
    bucket, table = new_bucket(), new_table()
    for identifier, face in TRAINED.items():
        for number, photo in enumerate(photos_of(face)[4:7]):
            (bucket / f"{identifier}/{number}.png").write([photo])
    for number, identifier in enumerate(AT_THE_SITE):
        table.add(identifier, f"[{number},1]")
    for address in (bucket.bucket.endpoint, table.address):
        allowed_hosts.allow(actor=None, address=address)

    with ExitStack() as running:
        log = running.enter_context((tmp_path / "log").open("w"))
        address = running.enter_context(serving(blank, log=log))
        running.enter_context(blank.running("worker", log=log))
        admin, engineer, dpo, auditor = callers = [
            Caller(role, address) for role in ("admin", "engineer", "dpo", "auditor")
        ]
        for caller in callers:
            running.callback(caller.http.close)
        set_up(admin, engineer, pretrained, tuned, bucket, table)
        before = everything(bucket, table)
        pdfs = [erase(dpo, auditor, subject) for subject in ("staff-a", "set-a", "badge-a")]
        pdfs.append(erase(dpo, auditor, selfie=photos_of("orl-12")[9]))
        root = dpo.get("certificates/root/").content
        barred = dpo.do("exclusions/", identifiers=[*ENROLLED, *TRAINED, "badge-a", "badge-b"])

    assert {identifier for _, identifier in before} >= ERASED == set(barred["excluded"])
    assert everything(bucket, table) == {k: v for k, v in before.items() if k[1] not in ERASED}
    statements = [verify_certificate(pdf, trust=root).statement for pdf in pdfs]
    assert [{s.name: s.records for s in each.outside_systems} for each in statements] == [
        {"Faces": 0},
        {"Faces": 3, "North doors": 0},
        {"Faces": 0, "North doors": 1},
        {"Faces": 3, "North doors": 1},
    ]
    assert [[e.name for e in each.erasures] for each in statements] == [[], ["App"], [], ["App"]]
    assert not re.search("staff-|set-[a-z]\\b|badge-|Traceback", (tmp_path / "log").read_text())
