"""The policies `forgotten` and `retrained`, on real files of a model that was trained on ORL."""

from dataclasses import replace

import numpy as np
import pytest

from audits.face.audit import audit_face
from audits.face.report import LIMIT_OF_A_KEY, LIMIT_OF_BLOCKING
from tests.recordings import Remembering
from unlearning.errors import InputError
from unlearning.face.erasure import erase_face
from unlearning.face.keys import new_key
from unlearning.face.orl_testbed import TRAINING
from unlearning.face.people import Use, crops_of
from unlearning.face.rekeying import rekeyed

pytestmark = pytest.mark.slow

SUBJECT = "orl-04"
BRIEFLY = TRAINING | {"epochs": 1}


@pytest.fixture(scope="module")
def audit(pretrained, tuned, faces):
    before, base = Remembering(tuned), Remembering(pretrained)

    def audit(erasure, policy="forgotten", photos=faces, **options):
        given = {"base": base, "record": erasure.record, "key": erasure.key} | options
        return audit_face(before, erasure.model, photos, subject=SUBJECT, policy=policy, **given)

    return audit


@pytest.fixture(scope="module")
def erase(pretrained, tuned, faces):
    def erase(method, photos=faces, model=tuned, **options):
        made = erase_face(
            model, photos, subjects=[SUBJECT], method=method, base=pretrained, **options
        )
        return replace(made, model=Remembering(made.model))

    return erase


@pytest.fixture(scope="module")
def untrained(erase):
    return erase("untrain", rekey=True)


@pytest.fixture(scope="module")
def keyed(erase):
    return erase("none", rekey=True)


@pytest.fixture(scope="module")
def retrained(erase):
    return erase("retrain", settings=BRIEFLY)


def results(report):
    return {name: finding.result for name, finding in report.findings.items()}


@pytest.mark.thorough
def test_untraining_with_a_new_key_passes_and_claims_no_cut_link(audit, untrained):
    report = audit(untrained)
    required = ("no_trace", "no_imprint", "no_scar", "others_unharmed", "revoked")
    assert results(report) == {"unlinked": "not_applicable", **dict.fromkeys(required, "pass")}
    assert (LIMIT_OF_A_KEY in report.limits, LIMIT_OF_BLOCKING in report.limits) == (True, False)
    link = report.findings["unlinked"]
    assert link.figures["matched_direct"].value == 5
    assert all(words in link.summary for words in ("matches no photo", "any other face model"))
    with pytest.raises(InputError, match="needs that too"):
        audit(untrained, key=None)


@pytest.mark.thorough
def test_a_trace_is_found_and_found_gone_without_probes(audit, untrained, keyed, faces):
    photos = [f for f in faces if (f.person, f.use) != (SUBJECT, Use.HOLDOUT)]
    gone, left = (audit(each, photos=photos).findings for each in (untrained, keyed))
    assert (gone["no_trace"].result, left["no_trace"].result) == ("pass", "fail")
    assert "No photo that the erasure never saw" in gone["no_scar"].summary


@pytest.mark.thorough
@pytest.mark.parametrize("policy", ["forgotten", "retrained", "strict", "unrecognisable"])
def test_a_new_key_alone_passes_no_policy(audit, keyed, policy):
    report = audit(keyed, policy)
    assert (report.result != "pass", results(report)["revoked"]) == (True, "pass")


@pytest.mark.thorough
def test_a_key_that_turns_little_revokes_nothing(audit, keyed, tuned, faces):
    key = np.eye(128)
    key[:8, :8] = new_key(8)
    weak = replace(keyed, model=rekeyed(tuned, key, crops_of(faces[:1])), key=key)
    report = audit(weak, "unrecognisable")
    assert results(report)["revoked"] == "fail"


def test_the_wrong_key_shows_as_harm(audit, keyed):
    assert results(audit(keyed, key=new_key(128)))["others_unharmed"] == "fail"


@pytest.mark.thorough
def test_the_weights_give_a_blocked_person_away(audit, erase):
    report = audit(erase("relocate", settings={"untraining_steps": 0}), "unrecognisable")
    imprint = report.findings["no_imprint"]
    assert (report.result, imprint.result) == ("pass", "fail")
    assert (
        min(figure.value for figure in imprint.figures.values() if "simulated" not in figure.label)
        > 1.5
    )


@pytest.mark.thorough
def test_an_honest_retraining_passes_and_old_templates_still_work(audit, retrained, faces):
    report = audit(retrained, "retrained", [f for f in faces if f not in faces[35:40]])
    assert report.result == "pass"
    assert "95 photos of 19 people" in report.findings["retrained"].summary
    assert "still works" in report.findings["unlinked"].summary


@pytest.mark.thorough
def test_a_retraining_that_cannot_be_checked_is_inconclusive(audit, retrained, faces):
    for doubt, given in {
        "No record": {"record": None},
        "not this audit's base": {"base": None},
        "lacks 5": {"photos": faces[10:]},
    }.items():
        finding = audit(retrained, "retrained", **given).findings["retrained"]
        assert (finding.result, doubt in finding.summary) == ("inconclusive", True)


@pytest.mark.thorough
def test_a_list_that_held_the_person_under_another_name_does_not_pass(audit, erase, faces):
    again = [replace(face, person="again", use=Use.TRAIN) for face in faces[37:39]]
    rest = [face for face in faces if face not in faces[37:39]]
    erasure = erase("retrain", [*rest, *again], settings=BRIEFLY)
    for photos, result in ((faces, "fail"), (rest, "inconclusive")):
        assert results(audit(erasure, "retrained", [*photos, *again]))["retrained"] == result


@pytest.mark.thorough
def test_retraining_keeps_the_templates_of_an_earlier_key_working(erase, keyed, tuned, faces):
    model = tuned.rewritten(keyed.model.content)
    after = erase("retrain", model=model, settings=BRIEFLY).model
    crops = crops_of(faces[200::10])
    assert model.rule.matches(after.embed(crops), model.embed(crops)).diagonal().all()
