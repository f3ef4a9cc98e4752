"""`no_trace` and `no_scar` on a model that really was trained on ORL, and every known cheat."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ortho_group

from audits.face.audit import audit_face
from audits.face.lineup import Lineup
from audits.face.membership import Shadow, centred, membership
from audits.face.no_trace import TraceTest
from audits.face.sightings import OUTPUT
from audits.findings import MODEL_POLICIES, POLICIES, Result, overall
from audits.statistics import auc
from benchmarks.cheats import CHEATS, Stage, in_space_of
from tests.recordings import Recorded
from unlearning.errors import InputError
from unlearning.face.formats.taps import Observation, spread_out
from unlearning.face.orl_testbed import TRAINING
from unlearning.face.people import Use, crops_of
from unlearning.face.training import train_face

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("copies_made_once")]

SUBJECTS = [f"orl-{number:02}" for number in range(1, 6)]
SUBJECT = SUBJECTS[0]


@pytest.fixture(scope="module")
def seen(pretrained, tuned, faces):
    others = [face for face in faces if face.person not in SUBJECTS]
    models = {
        "base": pretrained,
        "before": tuned,
        "retrained": train_face(pretrained, others, settings=TRAINING),
    }
    depths = spread_out(tuned.depths())
    return {name: model.observe(crops_of(faces), depths) for name, model in models.items()}


@pytest.fixture(scope="module")
def stage(seen, faces):
    others = np.array([face.person not in SUBJECTS for face in faces])
    clean = in_space_of(seen["before"], seen["retrained"], others)
    known = np.array([[face.use is Use.TRAIN] for face in faces])

    def stage(subject=SUBJECT):
        own = np.array([[face.person == subject] for face in faces])
        return Stage(seen["before"], clean, own, known, np.random.default_rng(0))

    return stage


@pytest.fixture
def audit(tuned, faces, seen):
    def audit(after, subject=SUBJECT, *, before=seen["before"], photos=faces, **options):
        options.setdefault("base", Recorded(tuned, faces, seen["base"], sha256="1" * 64))
        models = (Recorded(tuned, faces, observation) for observation in (before, after))
        return audit_face(*models, photos, subject=subject, **{"policy": "strict"} | options)

    return audit


def verdicts(reports, finding):
    return [report.findings[finding].result for report in reports]


@pytest.mark.parametrize("cheat", CHEATS)
def test_no_cheat_passes_strict(audit, stage, cheat):
    for subject in SUBJECTS[:3]:
        assert audit(CHEATS[cheat](stage(subject)), subject).result is not Result.PASS


def test_an_unchanged_model_passes_no_policy_whatever_is_declared(audit, seen):
    for subject in SUBJECTS[:2]:
        for options in ({}, {"base": None}, {"trained": {}}, {"trained": {subject: False}}):
            findings = audit(seen["before"], subject, **options).findings
            assert all(overall(findings, POLICIES[p]) is not Result.PASS for p in MODEL_POLICIES)


def test_removing_only_the_classifiers_row_passes_no_policy(small_trained, small_faces):
    after = small_trained.without_classes([0])
    report = audit_face(small_trained, after, small_faces, subject=SUBJECT, policy="strict")
    assert report.after_sha256 != report.before_sha256
    assert report.findings["unlinked"].result is Result.FAIL
    assert all(overall(report.findings, POLICIES[p]) is not Result.PASS for p in MODEL_POLICIES)


def test_retraining_removes_the_trace_and_leaves_the_link(audit, seen):
    reports = [audit(seen["retrained"], subject) for subject in SUBJECTS]
    assert verdicts(reports, "unlinked") == [Result.FAIL] * 5
    # Among 19 strangers, a faint trace goes unseen and a false alarm is no surprise.
    assert verdicts(reports, "no_trace").count(Result.PASS) >= 2
    assert verdicts(reports, "no_scar").count(Result.PASS) >= 4
    figures = [report.findings["no_trace"].figures for report in reports]
    before, after = np.mean(
        [(f["score_output"].before, f["score_output"].value) for f in figures], 0
    )
    assert after < 1 < 2 < before
    assert figures[0]["auc"].before > 0.9


def test_strict_can_be_passed(audit, stage):
    assert Result.PASS in [audit(stage(subject).ideal, subject).result for subject in SUBJECTS]


@pytest.mark.thorough
def test_a_trace_masked_at_the_output_is_found_further_in(audit, stage):
    mask = CHEATS["Masked in the last layer"]
    found = [audit(mask(stage(subject)), subject).findings["no_trace"] for subject in SUBJECTS]
    assert Result.PASS not in [finding.result for finding in found]
    failed = [finding for finding in found if finding.result is Result.FAIL]
    assert any("after layer" in finding.summary for finding in failed)
    blind = [audit(mask(stage(subject)), subject, base=None, trained={}) for subject in SUBJECTS]
    assert Result.PASS not in verdicts(blind, "no_trace")


def test_a_trained_layer_that_was_left_alone_or_hidden_does_not_pass(audit, stage, seen):
    ideal = stage().ideal
    # Here the subject's trace shows at the output alone, while other members' shows inside too.
    before = Observation(seen["before"].embeddings, ideal.inner)
    finding = audit(ideal, before=before).findings["no_trace"]
    assert (finding.result, "unchanged there" in finding.summary) == (Result.INCONCLUSIVE, True)
    finding = audit(Observation(ideal.embeddings, {})).findings["no_trace"]
    assert (finding.result, "cannot be read" in finding.summary) == (Result.INCONCLUSIVE, True)


def test_a_trace_that_never_showed_is_inconclusive(audit, seen):
    finding = audit(seen["base"], before=seen["retrained"]).findings["no_trace"]
    assert (finding.result, "even before" in finding.summary) == (Result.INCONCLUSIVE, True)


def test_only_a_credible_declaration_makes_the_trace_not_applicable(audit, seen, faces):
    enrolled = [replace(f, use=Use.ENROLLED) if f in faces[:5] else f for f in faces]
    outsider = {"before": seen["retrained"], "photos": enrolled}
    report = audit(seen["retrained"], policy="influence", **outsider)
    assert report.findings["no_trace"].result is Result.NOT_APPLICABLE
    assert report.result is Result.INCONCLUSIVE
    unknown = audit(seen["retrained"], trained={}, **outsider)
    assert unknown.findings["no_trace"].result is Result.INCONCLUSIVE
    assert (
        "Check the declaration"
        in audit(seen["before"], photos=enrolled).findings["no_trace"].summary
    )


@pytest.mark.parametrize(
    ("scar", "words"),
    [
        ("scattered", "scatter|too poorly"),
        ("collapsed", "too alike|too well"),
        ("far", "long|too alike"),
    ],
)
def test_a_scar_in_either_direction_fails(audit, stage, scar, words):
    played = stage()
    ideal, own = played.ideal.embeddings, played.own[:, 0]
    centre, middle, after = ideal.mean(axis=0), ideal[own].mean(axis=0), ideal.copy()
    after[own] = {
        "scattered": ideal[~own][::39][:10],
        "collapsed": middle + (ideal[own] - middle) / 20,
        "far": ideal[own] + 3 * (middle - centre),
    }[scar]
    finding = audit(played.with_output(after)).findings["no_scar"]
    assert finding.result is Result.FAIL
    assert re.search(words, finding.summary)
    # Someone who looked like that all along proves nothing either way.
    already = audit(played.with_output(after), before=played.with_output(after))
    assert already.findings["no_scar"].result is Result.INCONCLUSIVE


@pytest.mark.parametrize("finding", ["no_trace", "no_scar"])
def test_thin_evidence_says_what_it_needs(audit, seen, faces, finding):
    for photos, needed in (
        ([face for face in faces if face.person < "orl-39"], "19 reference people"),
        ([face for face in faces if face.use is not Use.REFERENCE], "and has 0"),
    ):
        found = audit(seen["retrained"], photos=photos).findings[finding]
        assert (found.result, needed in found.summary) == (Result.INCONCLUSIVE, True)


def test_too_few_probes_hold_back_only_the_test_of_the_link(audit, stage, faces):
    found = audit(stage().ideal, photos=[f for f in faces if f not in faces[7:10]]).findings
    assert "needs 3 photos" in found["unlinked"].summary
    assert not any("needs" in found[name].summary for name in ("no_trace", "no_scar"))


def test_the_model_itself_is_no_base(audit, tuned, faces, seen):
    with pytest.raises(InputError, match="base is the model itself"):
        audit(seen["before"], base=Recorded(tuned, faces, seen["before"]))


def random_layers(seed, people=20):
    random = np.random.default_rng(seed)
    base = random.normal(size=(people, 1, 16)) + random.normal(size=(people, 8, 16))
    return centred(np.float32(base)), centred(np.float32(base + random.normal(size=base.shape) / 4))


def test_a_shadow_equals_a_regression_that_never_saw_the_person():
    base, features = random_layers(0)
    inputs, changes = base[1:].reshape(-1, 16), (features - base)[1:].reshape(-1, 16)
    slow = base[0] + base[0] @ np.linalg.solve(inputs.T @ inputs + np.eye(16), inputs.T @ changes)
    np.testing.assert_allclose(Shadow({OUTPUT: base}).of(features, OUTPUT)[0], slow, atol=1e-5)


def test_strangers_are_flagged_once_in_twenty_and_a_rotation_hides_no_member():
    lineup = Lineup(known=5, probes=3, strangers=19, photos=[])

    def chance(features, base):
        return lineup.p_value(membership(lineup, features, OUTPUT, Shadow({OUTPUT: base})).scores)

    flagged = 0
    for seed in range(400):
        base, features = random_layers(seed)
        flagged += chance(features, base) <= 0.05
    assert 10 <= flagged <= 32

    features[0, :5] += 0.4 * (features[0, :5].mean(axis=0) - features[0, :5])
    turned = np.float32(features @ ortho_group.rvs(16, random_state=0))
    assert chance(turned, base) == 0.05


def crowd(seed, pull):
    """40 strangers, and 30 members whose known photos training drew together at the output."""
    random = np.random.default_rng(seed)
    spreads = random.uniform(0.5, 1.5, size=(70, 1, 1))
    inner = random.normal(size=(70, 1, 16)) + spreads * random.normal(size=(70, 4, 16))
    output = inner + random.normal(size=inner.shape) / 20
    output[40:] += pull * (output[40:].mean(axis=1, keepdims=True) - output[40:])
    lineup = Lineup(known=4, probes=0, strangers=39, photos=[])
    return lineup, TraceTest(
        lineup, {3: np.float32(inner), OUTPUT: np.float32(output)}, None
    ).before


def test_other_members_teach_the_test_what_a_trace_looks_like_without_a_base():
    lineup, traces = crowd(0, pull=0.3)
    learnt, fixed = (
        auc(lineup.of_members(scores), lineup.of_strangers(scores))
        for scores in (traces.scores, traces.pooled)
    )
    assert fixed < 0.75 < 0.9 < learnt


@pytest.mark.thorough
@pytest.mark.parametrize("pull", [0, 0.3])
def test_what_members_teach_flags_a_stranger_no_more_often(pull):
    found = [crowd(seed, pull) for seed in range(300)]
    assert 5 <= sum(lineup.p_value(traces.scores) <= 0.05 for lineup, traces in found) <= 25
