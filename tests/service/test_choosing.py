"""Which method and policy an erasure gets, and what the officer is told beforehand."""

import re
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection, transaction

from tests.service.calling import Api
from tests.service.steps import approved, decide, do, filed, send, work
from tests.tiny import TinyModel
from unlearning.errors import InputError
from unlearning.face.people import Use
from vestige.gallery.models import Photo
from vestige.registry.models import RegisteredModel
from vestige.workflow.casework.planning import retries
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.casework.planning.planner import draft_plan
from vestige.workflow.registry.registration import keep_base

pytestmark = pytest.mark.usefixtures("enrolled")


def options(page, name):
    return re.findall(rf'name="{name}" value="([^"]*)"', page)


def chosen(plan):
    return [(erasure.method, erasure.policy) for erasure in plan.erasures]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("untrain", "forgotten")),
        ({"policy": "influence"}, ("untrain", "influence")),
        ({"settings": {"neighbours": 9}}, ("untrain", "forgotten")),
        ({"method": "fuse"}, ("fuse", "unrecognisable")),
        ({"method": "relocate"}, ("relocate", "strict")),
        ({"method": "Fine_Tuning"}, ("fine-tuning", "forgotten")),
        ({"method": "retrain"}, ("retrain", "retrained")),
    ],
)
def test_what_is_left_out_is_the_default_or_the_methods_own(given, expected):
    case = filed()
    RegisteredModel.objects.update(format="state-dict")
    assert chosen(draft_plan(case, **given)) == [expected]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"settings": {"batch_size": 16}}, "Bad settings for untrain"),
        ({"policy": "strict"}, "name one of relocate, fuse, disperse"),
        ({"policy": "unrecognisable", "method": "salun"}, "blocks no template"),
        ({"policy": "retrained"}, "Name the method retrain"),
        ({"method": "none"}, "would hold the person as before"),
    ],
)
def test_no_method_is_guessed_and_nothing_is_done_with_a_useless_one(given, cause):
    with pytest.raises(InputError, match=cause):
        do(approve, case := filed(), **given)
    assert not case.jobs.exists()


def test_the_officer_is_offered_a_few_ways_in_plain_words(client_of):
    address = f"{(case := filed()).get_absolute_url()}approve/"
    page = client_of("dpo").get(address).text
    assert 'value="untrain" id="id_way_0" checked' in page
    # Without a base, this format cannot be trained again.
    assert options(page, "way") == ["untrain", "replace"]
    assert options(page, "method") == ["", "relocate", "fuse"]
    send(client_of("dpo"), address, way="untrain", method="fuse")
    case.refresh_from_db()
    assert chosen(case.plan) == [("fuse", "unrecognisable")]


def test_a_baseline_is_offered_to_no_officer_and_a_program_can_name_it(client_of):
    decide(case := work(approved()), "reject")
    page = client_of("dpo").get(f"{case.get_absolute_url()}retry/").text
    assert options(page, "method") == ["untrain", "retrain", "relocate", "fuse"]
    Api("engineer").do(f"requests/{case.id}/retry/", method="salun")
    case.refresh_from_db()
    assert chosen(case.plan) == [("salun", "forgotten")]


def test_the_forecast_says_what_cannot_pass_and_what_would_mend_it(client_of, trained):
    case, api = filed(), Api("dpo")

    def hindered(**choices):
        (outlooks,) = api.get(f"requests/{case.id}/plan/", **choices).json()["forecast"].values()
        return {o["finding"]: o["prospect"] for o in outlooks if o["prospect"] != "possible"}

    assert hindered() == {"no_trace": "unlikely"}
    with transaction.atomic():
        keep_base(RegisteredModel.objects.get(), TinyModel.called("base"), trained)
    Photo.objects.filter(person=case.person_id, use=Use.HOLDOUT).delete()
    assert (hindered(), hindered(method="relocate")) == ({}, {"unlinked": "impossible"})
    Photo.objects.filter(use=Use.REFERENCE).delete()
    assert hindered() == dict.fromkeys(("no_trace", "no_imprint", "no_scar"), "impossible")
    assert hindered(method="retrain") == {}
    page = client_of("dpo").get(f"{case.get_absolute_url()}approve/").text
    assert "Cannot pass" in page
    assert "It needs 19 reference people with at least 4 photos each, and has 0. Ask" in page

    decide(work(do(approve, case)), "reject")
    assert chosen(do(retries.retry, case, method="retrain").plan) == [("retrain", "retrained")]


def test_the_owner_can_name_the_method_of_a_model(client_of):
    model, api = RegisteredModel.objects.get(), Api("engineer")
    address = f"{model.get_absolute_url()}defaults/"
    send(client_of("engineer"), address, default_method="untrain", renews_key="on")
    api.do(f"models/{model.id}/defaults/", default_method="relocate")
    shown = api.get(f"models/{model.id}/").json()
    assert (shown["default_method"], shown["renews_key"]) == ("relocate", True)
    assert chosen(draft_plan(filed())) == [("relocate", "strict")]


def test_a_plan_from_before_the_retuning_does_not_overshoot():
    cases = [approved(f"orl-0{n}", settings={"overshoot": v}) for n, v in ((1, 0.7), (2, 0.5))]
    migration = import_module("vestige.cases.migrations.0012_overshoot")
    migration.lower_overshoot(apps, SimpleNamespace(connection=connection))
    for case in cases:
        case.refresh_from_db()
    assert [case.plan.erasures[0].settings["overshoot"] for case in cases] == [0.2, 0.5]
