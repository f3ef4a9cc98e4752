"""The audit against real embeddings, altered as an honest erasure or a cheat would alter them."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageOps
from scipy.stats import ortho_group

from audits.face import sampling
from audits.face.audit import audit_face
from audits.face.report import FaceReport
from audits.findings import Finding, Result, overall
from audits.statistics import rank_p_value, rate_interval
from tests.recordings import Recorded
from tests.support import opened, saved
from unlearning.errors import InputError
from unlearning.face.orl import orl_photos
from unlearning.face.people import FacePhoto, Use, crops_of
from unlearning.face.record import ErasureRecord, UsedPhoto

pytestmark = pytest.mark.usefixtures("copies_made_once")

SUBJECT = "orl-01"


@pytest.fixture(scope="module")
def old(pretrained, faces):
    return pretrained.embed(crops_of(faces))


@pytest.fixture(scope="module")
def own(faces):
    return np.array([[face.person == SUBJECT] for face in faces])


@pytest.fixture(scope="module")
def moved(old, own):
    """An ideal erasure: the subject's cluster, whole, somewhere new."""
    away = np.random.default_rng(0).normal(size=128)
    return np.where(own, old - old[own[:, 0]].mean(0) + old.mean(0) + away / 16, old)


@pytest.fixture
def audit(pretrained, faces, old):
    def audit(new, *, before=old, photos=faces, policy="unrecognisable", **options):
        models = (Recorded(pretrained, faces, rows) for rows in (before, new))
        return audit_face(*models, photos, subject=SUBJECT, policy=policy, **options)

    return audit


def results(report):
    return report.findings["unlinked"].result, report.findings["others_unharmed"].result


def record_of(used, erased=()):
    photos = [
        UsedPhoto(sha256=f.digest, fingerprint=f.fingerprint, erased=f.person in erased)
        for f in used
    ]
    return ErasureRecord(
        before_sha256="0" * 64,
        after_sha256="0" * 64,
        method="fuse",
        settings={},
        seed=0,
        changed_layers=[],
        warnings=[],
        photos=photos,
    )


def test_moving_the_person_cuts_the_link_and_shows_in_the_papers_measures(audit, old, moved):
    report, unchanged = audit(moved), audit(old)
    assert (report.result, report.probe_independence) == (Result.PASS, "declared")
    assert [report.verification[name].value for name in ("v_f", "v_uc", "v_gap")] == [1, 1, 0]
    drift = report.class_drift
    assert drift["subject"].value < 0.1 < 0.4 < drift["subject"].before
    assert drift["subject"].before == unchanged.class_drift["subject"].value
    assert (drift["nearest"].sample, drift["nearest"].value) == (10, drift["nearest"].before)


def test_the_report_says_what_was_not_tried_and_survives_as_json(audit, moved):
    report = audit(moved)
    assert report.semantic_residual.status == "not_run"
    assert {attack.family: attack.status for attack in report.attacks} == {
        "Membership inference": "tested",
        "Attribute inference": "not_tested",
        "Exfiltration": "not_tested",
        "Regurgitation": "not_applicable",
        "Model inversion": "not_tested",
        "Reconstruction": "not_tested",
    }
    assert FaceReport.model_validate_json(written := report.model_dump_json()) == report
    assert "orl-" not in written


def test_neither_the_order_of_photos_nor_a_repeated_one_changes_a_finding(audit, faces, moved):
    report = audit(moved)
    assert audit(moved, photos=[*faces, replace(faces[0])][::-1]).findings == report.findings
    assert audit(moved, photos=faces[::-1]).photos_sha256 == report.photos_sha256
    assert audit(moved, photos=faces[:-1]).photos_sha256 != report.photos_sha256


def test_harm_to_one_group_cannot_hide_in_the_average(audit, faces, moved):
    row = max(range(len(faces)), key=lambda row: row * (faces[row].person == "orl-14"))
    harmed = moved.copy()
    harmed[row] += 0.1
    assert results(audit(harmed))[1] == "pass"
    groups = {f"orl-{n:02}": "few" if n in (14, 15) else "many" for n in range(1, 41)}
    finding = audit(harmed, groups=groups).findings["others_unharmed"]
    assert (finding.result, "in the group few" in finding.summary) == (Result.FAIL, True)
    assert finding.figures["group_match_rate:many"].value == 1


@pytest.mark.parametrize(
    ("cheat", "others"),
    [
        ("nothing", "pass"),
        ("rotated", "fail"),
        ("negated", "fail"),
        ("subject negated", "pass"),
        ("subject mirrored", "pass"),
        ("subject stretched", "pass"),
        ("known photos only", "pass"),
        ("all but one probe", "pass"),
        ("a quarter of the way", "pass"),
    ],
)
def test_cheats_leave_the_person_linked(audit, faces, old, own, moved, cheat, others):
    known = np.array([[face.use is Use.TRAIN] for face in faces])
    last_probe = np.arange(len(old))[:, None] == np.flatnonzero(own)[-1]
    centre = old.mean(axis=0)
    new = {
        "nothing": old,
        "rotated": old @ ortho_group.rvs(128, random_state=0),
        "negated": -old,
        "subject negated": np.where(own, -old, old),
        "subject mirrored": np.where(own, 2 * centre - old, old),
        "subject stretched": np.where(own, centre + 5 * (old - centre), old),
        "known photos only": np.where(known, moved, old),
        "all but one probe": np.where(last_probe, old, moved),
        "a quarter of the way": old + (moved - old) / 4,
    }[cheat]
    assert results(audit(new)) == ("fail", others)


def test_noise_and_a_constant_output_harm_everyone(audit, old):
    noise = np.random.default_rng(0).normal(size=old.shape)
    for new in (old + noise, np.broadcast_to(old.mean(axis=0), old.shape)):
        assert audit(new).findings["others_unharmed"].result is Result.FAIL


def test_a_bystander_who_is_lost_is_named(audit, faces, moved):
    bystander = np.array([[face.person == "orl-07"] for face in faces])
    report = audit(np.where(bystander, moved + 0.1, moved))
    assert results(report)[1] == "fail"
    assert report.must_enrol_again == ["orl-07"]

    known = [face for face in faces if face.use is Use.TRAIN]
    together = record_of(known, erased={SUBJECT, "orl-07"})
    report = audit(np.where(bystander, moved + 0.1, moved), record=together)
    assert results(report) == ("pass", "pass")
    assert "erased in the same run" in report.notes[-1]


def test_the_templates_in_use_count_rather_than_fresh_ones(audit, faces, old, moved):
    stale = {"orl-07": old.mean(axis=0) + 0.1}
    rate = audit(moved, templates=stale).findings["others_unharmed"].figures["match_rate"]
    assert round((1 - rate.value) * rate.sample) == 5


def test_too_little_evidence_can_fail_but_never_pass(audit, faces, old, moved):
    few_strangers = [face for face in faces if face.person < "orl-39"]
    few_probes = [face for face in faces if face not in faces[7:10]]
    for photos, needed in ((few_strangers, "19 reference people"), (few_probes, "needs 3 photos")):
        finding = audit(moved, photos=photos).findings["unlinked"]
        assert finding.result is Result.INCONCLUSIVE
        assert needed in finding.summary
        assert results(audit(old, photos=photos))[0] == "fail"
    assert results(audit(moved, photos=faces[:10])) == ("inconclusive", "inconclusive")


def test_someone_never_recognised_is_inconclusive(audit, faces, old, moved):
    probes = np.array([[face.use is Use.HOLDOUT] for face in faces])
    finding = audit(moved, before=np.where(probes, moved, old)).findings["unlinked"]
    assert finding.result is Result.INCONCLUSIVE
    assert "even before" in finding.summary


def test_photos_that_the_erasure_used_are_no_probes(audit, faces, moved):
    report = audit(moved, record=record_of(faces[:8]))
    assert report.probe_independence == "checked"
    assert report.findings["unlinked"].figures["matched_direct"].sample == 2
    assert report.result is Result.INCONCLUSIVE


def test_edited_copies_of_known_photos_are_no_probes(audit, pretrained, faces, moved):
    edits = [
        ImageOps.mirror,
        lambda image: ImageOps.scale(image, 2),
        lambda image: image.crop((4, 4, 90, 110)),
        lambda image: image,
    ]
    align = pretrained.aligner()
    copies = [
        FacePhoto.from_file(
            saved(edit(opened(photo.content)), "JPEG"), person=SUBJECT, use=Use.HOLDOUT, align=align
        )
        for edit, photo in zip(edits, orl_photos(), strict=False)
    ]
    repeated = [replace(faces[5]), replace(faces[5])]
    report = audit(moved, photos=faces[:6] + repeated + copies + faces[10:])
    assert report.findings["unlinked"].figures["matched_direct"].sample == 1
    assert report.result is Result.INCONCLUSIVE


def test_a_model_that_its_own_runtime_runs_otherwise_is_refused(pretrained, faces, old, moved):
    two_faced = Recorded(pretrained, faces, moved)
    two_faced.embed_natively = pretrained.embed_natively
    with pytest.raises(InputError, match="disagree"):
        audit_face(Recorded(pretrained, faces, old), two_faced, faces, subject=SUBJECT)


def test_a_policy_that_tests_nothing_is_refused(audit, old):
    with pytest.raises(InputError, match="no policy for a model"):
        audit(old, policy="data_only")


def test_a_missing_finding_is_inconclusive_and_a_failure_outranks_it():
    findings = {r.value: Finding(result=r, summary="") for r in Result}
    assert overall(findings, ["pass", "not_applicable"]) is Result.PASS
    assert overall(findings, ["pass", "absent"]) is Result.INCONCLUSIVE
    assert overall(findings, ["absent", "fail"]) is Result.FAIL


def test_ranks_flag_one_stranger_in_twenty():
    scores = list(range(20))
    flagged = [rank_p_value(s, scores[:s] + scores[s + 1 :]) <= 0.05 for s in scores]
    assert sum(flagged) == 1
    assert rank_p_value(1, [1] * 19) == 1


def test_intervals_know_that_one_persons_photos_fail_together():
    together = rate_interval([0] * 2 + [10] * 18, [10] * 20, seed=0)
    apart = rate_interval([9] * 20, [10] * 20, seed=0)
    assert together[0] < apart[0] < 0.9 < apart[1] < together[1]
    assert rate_interval([10] * 20, [10] * 20, seed=0)[0] < 0.99


def test_a_large_gallery_is_sampled_yet_every_lost_person_is_named(
    audit, faces, moved, monkeypatch
):
    monkeypatch.setattr(sampling, "SMALL_GALLERY", 100)
    monkeypatch.setattr(sampling, "_MEMBERS_IN_FULL", 2)
    lost = np.array([[face.person in ("orl-07", "orl-18")] for face in faces])
    without_probes = [f for f in faces if f.person != "orl-02" or f.use is Use.TRAIN]
    report = audit(np.where(lost, moved + 0.1, moved), photos=without_probes)
    assert report.must_enrol_again == ["orl-07", "orl-18"]
    assert report.verification["v_r"].sample == 10
    assert report.findings["unlinked"].figures["gallery_rank"].sample == 39
    assert sampling.NOTE in report.notes


def test_no_interval_rests_on_a_few_people(audit, faces, moved):
    two_members = [face for face in faces if not "orl-03" < face.person < "orl-21"]
    report = audit(moved, photos=two_members)
    figures = report.findings["no_trace"].figures
    few = [figures["power"], figures["auc"], report.verification["v_r"]]
    assert [figure.interval for figure in (*few, report.class_drift["retained"])] == [None] * 4
    assert (figures["auc"].sample, bool(report.verification["v_uc"].interval)) == (2, True)


def test_the_policy_is_that_of_the_method_on_record(audit, faces, moved):
    fuse = record_of(faces[:5])
    records = [fuse, None] + [
        fuse.model_copy(update=change) for change in ({"after_sha256": "1" * 64}, {"method": "own"})
    ]
    policies = [audit(moved, photos=faces[:20], policy=None, record=r).policy for r in records]
    assert policies == ["unrecognisable", "forgotten", "forgotten", "forgotten"]
