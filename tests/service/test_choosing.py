"""Which method and policy an erasure gets, and what the officer is told beforehand."""

import pytest
from django.db import transaction

from tests.service.calling import Api
from tests.service.steps import MEMBER, approved, decide, do, filed, send, work
from tests.tiny import TinyModel
from unlearning.errors import InputError
from unlearning.face.people import Use
from vestige.gallery.models import Photo
from vestige.registry.models import RegisteredModel
from vestige.web.readiness import for_a_conclusive_audit
from vestige.workflow.casework import retries
from vestige.workflow.casework.approval import approve
from vestige.workflow.casework.planner import draft_plan
from vestige.workflow.lineage.registration import keep_base

pytestmark = pytest.mark.usefixtures("enrolled")


def chosen(plan):
    return [(erasure.method, erasure.policy) for erasure in plan.erasures]


@pytest.mark.parametrize(
    ("given", "new", "as_released"),
    [
        ({}, ("untrain", "forgotten"), ("relocate", "strict")),
        ({"policy": "strict"}, ("relocate", "strict"), None),
        ({"policy": "influence"}, ("relocate", "influence"), None),
        ({"policy": "forgotten"}, ("untrain", "forgotten"), None),
        ({"policy": "retrained"}, ("retrain", "retrained"), None),
        ({"settings": {"steps": 9}}, ("relocate", "strict"), None),
        ({"method": "fuse"}, ("fuse", "strict"), None),
        ({"method": "untrain"}, ("untrain", "forgotten"), None),
        ({"method": "retrain"}, ("retrain", "retrained"), ("retrain", "strict")),
    ],
)
def test_what_is_left_out_follows_from_the_rest(given, new, as_released):
    case = filed()
    RegisteredModel.objects.update(format="state-dict")
    assert chosen(draft_plan(case, **given)) == [new]
    RegisteredModel.objects.update(default_method="relocate")
    assert chosen(draft_plan(case, **given)) == [as_released or new]


def test_a_method_that_cannot_meet_its_policy_is_refused_before_anything_is_done():
    case = filed()
    for policy in ("strict", "retrained"):
        with pytest.raises(InputError, match=policy):
            do(approve, case, method="untrain", policy=policy)
    assert not case.jobs.exists()


def test_the_officer_chooses_in_plain_words(client_of):
    address = f"{(case := filed()).get_absolute_url()}approve/"
    page = client_of("dpo").get(address).text
    assert 'value="untrain" id="id_way_0" checked' in page
    # Without a base, this format cannot be trained again.
    assert ("Block their old template with FUSE" in page, "Train it again" in page) == (True, False)
    send(client_of("dpo"), address, way="fuse")
    case.refresh_from_db()
    assert chosen(case.plan) == [("fuse", "unrecognisable")]


def test_the_forecast_says_what_cannot_pass_and_what_would_mend_it(client_of, trained):
    case, api = filed(), Api("dpo")

    def hindered(**choices):
        (outlooks,) = api.get(f"requests/{case.id}/plan/", **choices).json()["forecast"].values()
        return {o["finding"]: o["prospect"] for o in outlooks if o["prospect"] != "possible"}

    assert hindered() == {"no_trace": "unlikely"}
    with transaction.atomic():
        keep_base(RegisteredModel.objects.get(), TinyModel.called("base"), trained)
    Photo.objects.filter(person=case.person_id, use=Use.HOLDOUT).delete()
    assert (hindered(), hindered(policy="strict")) == ({}, {"unlinked": "impossible"})
    Photo.objects.filter(use=Use.REFERENCE).delete()
    assert hindered() == dict.fromkeys(("no_trace", "no_imprint", "no_scar"), "impossible")
    assert hindered(method="retrain") == {}
    page = client_of("dpo").get(f"{case.get_absolute_url()}approve/").text
    assert "Cannot pass" in page
    assert "It needs 19 reference people with at least 4 photos each, and has 0. Ask" in page

    decide(work(do(approve, case)), "reject")
    assert chosen(do(retries.retry, case, method="retrain").plan) == [("retrain", "retrained")]


def test_set_up_advises_untraining_and_the_owner_can_follow_that(client_of):
    RegisteredModel.objects.update(default_method="relocate")
    model, api = RegisteredModel.objects.get(), Api("engineer")
    address = f"{model.get_absolute_url()}defaults/"
    assert address in {need.link for need in for_a_conclusive_audit() if not need.is_met}
    send(client_of("engineer"), address, default_method="untrain", renews_key="on")
    assert address in {need.link for need in for_a_conclusive_audit() if need.is_met}
    api.do(f"models/{model.id}/defaults/", default_method="relocate")
    shown = api.get(f"models/{model.id}/").json()
    assert (shown["default_method"], shown["renews_key"]) == ("relocate", True)


@pytest.mark.parametrize(("method", "is_noted"), [("relocate", True), ("untrain", False)])
def test_the_public_page_of_a_blocking_method_has_a_note(client_of, method, is_noted):
    decide(case := work(approved(MEMBER, method=method)), "accept")
    page = client_of("").get(f"/verify/{work(case).id}/").text
    assert ("has not revoked it" in page, "who was erased" in page) == (True, is_noted)
