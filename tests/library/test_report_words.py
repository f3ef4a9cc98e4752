"""What the reports tell a reader who knows no machine learning follows from their evidence."""

import html
import re

import numpy as np
import pytest

from audits.concept.model_pair import share
from audits.concept.not_generated import judged
from audits.concept.report import best_attack
from audits.face.audit import audit_face
from audits.face.report import Residual
from audits.findings import TITLES, Figure, Finding, Result
from tests.recordings import Recorded
from unlearning.face.keys import migrated, new_key
from unlearning.face.people import crops_of
from vestige import terminal
from vestige.reviews.document import report_file
from vestige.reviews.presentation import finding_rows


def rate(before, after, tries):
    return share("Some prompts", np.arange(tries) < after, np.arange(tries) < before)


def attacked(**figures):
    unsuccessful = {"ring_a_bell": rate(24, 0, 24), "noise": rate(24, 0, 24)}
    return {"not_recoverable": Finding(result="pass", summary="", figures=unsuccessful | figures)}


def test_the_best_attack_stands_beside_its_own_rate_for_a_stranger():
    findings = attacked(
        noise=rate(24, 1, 24),
        noise_control=rate(0, 24, 24),
        inversion=rate(96, 13, 96),
        inversion_control=rate(0, 51, 96),
    )
    said = best_attack(findings, "you")
    assert re.search(r"drew you in 13 of 96 tries. For a stranger .* 51 of 96\.$", said)
    assert "stranger" not in best_attack(findings, "the object")
    assert "not tried for a stranger" in best_attack(attacked(inversion=rate(96, 13, 96)), "you")


def test_an_attack_that_was_not_tried_or_never_worked_is_no_comfort():
    untried = {"not_recoverable": Finding(result="inconclusive", summary="")}
    assert all("No attack was tried" in best_attack(each, "you") for each in ({}, untried))
    sound, weak = (best_attack(attacked(inversion=rate(n, 0, 96)), "you") for n in (96, 9))
    assert sound == "None of 3 attacks drew you, in 144 tries."
    assert weak.startswith(sound)
    assert "proves nothing" in weak


def asked(**groups):
    """Each group is its pictures of the person before and after, and all its pictures."""

    def pooled(keys):
        return rate(*np.sum([groups[key] for key in keys], axis=0))

    worked = [key for key, (before, _, drawn) in groups.items() if before >= drawn / 2]
    figures = {key: pooled([key]) for key in groups} | {
        "all": pooled(groups),
        "worked": pooled(worked),
        "levels": pooled(["level_0"]),
        "control": rate(0, 0, 48),
    }
    return judged(figures, list(groups), worked, "the person")


@pytest.mark.parametrize(
    ("named", "described", "ways"),
    [(96, 96, "by name or by description"), (96, 9, "by name"), (9, 96, "by description")],
)
def test_only_ways_of_asking_that_worked_before_are_claimed(named, described, ways):
    finding = asked(level_0=(named, 0, 96), descriptions=(described, 0, 96))
    assert finding.result is Result.PASS
    assert finding.claim.startswith(f"Asked {ways}, the model draws the person")
    assert ("prove nothing" in finding.summary) == (named != described)


def test_prompts_that_never_worked_do_not_water_down_those_that_did():
    finding = asked(level_0=(96, 8, 96), descriptions=(0, 0, 960))
    assert (finding.result, "8 of 96" in finding.summary) == (Result.FAIL, True)


@pytest.mark.parametrize(
    ("survives", "interval", "matched", "answer"),
    [
        (1.0, (0.8, 1.2), (0, 0), "Yes"),
        (0.9, None, (4, 1), "Yes"),
        (-0.2, None, (4, 2), "We cannot tell"),
        (None, None, (1, 1), "We cannot tell"),
        (None, None, (3, 3), "Yes"),
        (0.1, (-0.2, 0.3), (0, 0), "No"),
        (0.1, None, (4, 0), "No"),
        (0.1, None, (0, 0), "We cannot tell"),
        (0.3, (0.2, 0.4), (4, 0), "We cannot tell"),
        (0.3, (-0.2, 0.9), (4, 0), "We cannot tell"),
        (None, None, (0, 0), "We cannot tell"),
    ],
)
def test_semantic_residual_answers_its_question(survives, interval, matched, answer):
    drawn = Figure(label="", unit="count", before=matched[0], value=matched[1], sample=4)
    figures = {"reconstructions_matched": drawn}
    if survives is not None:
        figures["g_f"] = Figure(label="", unit="score", value=survives, interval=interval)
    assert Residual(status="measured", summary="", figures=figures).answer.startswith(answer)
    assert Residual(status="not_run", summary="").answer == "We cannot tell."


def test_findings_that_were_stored_without_a_claim_get_no_more_than_was_tested():
    def claims(*names):
        findings = dict.fromkeys(names, Finding(result="pass", summary=""))
        return {row.name: row.claim for row in finding_rows(findings, names)}

    assert "description" not in claims("not_generated")["not_generated"]
    assert all("exact photos" in claim for claim in claims("no_trace", "no_scar").values())
    assert "migrated" in claims("revoked", "others_unharmed")["others_unharmed"]
    assert "migrated" not in claims("others_unharmed")["others_unharmed"]


@pytest.fixture(scope="module")
def keyed(pretrained, faces):
    """A new key, and no other change."""
    old, key = pretrained.embed(crops_of(faces)), new_key(128)
    models = (Recorded(pretrained, faces, rows) for rows in (old, migrated(old, key)))
    return audit_face(*models, faces, subject="orl-01", policy="forgotten", key=key)


def read(page):
    return " ".join(
        html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.S)).split()
    )


def test_with_a_new_key_each_sentence_and_table_says_which_templates_it_means(keyed):
    page = report_file(keyed).decode()
    for name, column in {
        "revoked": "with templates not migrated",
        "others_unharmed": "with migrated templates",
        "unlinked": "if the template were migrated",
    }.items():
        card = read(page.partition(f'id="{name}"')[2].partition("</section>")[0])
        assert f"Before After, {column}" in card
        assert "migrated" in keyed.findings[name].summary.lower()
    assert re.search(r"matches no photo.* Migrated .* 5 of 5", keyed.findings["unlinked"].summary)


def test_no_word_of_the_trade_reaches_the_page_or_the_terminal(keyed, capsys):
    terminal.print_face_report(keyed)
    page = read(re.sub("<code>.*?</code>", "", report_file(keyed).decode()))
    for text in (page, capsys.readouterr().out):
        assert not re.search(r"\b(probes?|units?|late layers?)\b", text, re.IGNORECASE)
    assert not [name for name in TITLES if "_" in name and name in page]


@pytest.mark.slow
def test_a_report_with_a_failed_finding_does_not_look_green(keyed, capsys):
    failed = {"no_imprint": Finding(result="fail", summary="")}
    passed = {"policy": "unrecognisable", "result": Result.PASS}
    findings = dict.fromkeys(keyed.findings, Finding(result="pass", summary=""))
    for shown, is_green in ((findings, True), (findings | failed, False)):
        report = keyed.model_copy(update=passed | {"findings": shown})
        top = report_file(report).decode().partition("<main>")[2].partition("<table")[0]
        terminal.print_face_report(report)
        assert ("tag pass" in top, "trouble" not in top) == (is_green, is_green)
        for text in (top, capsys.readouterr().out):
            assert ("one that is not required failed" not in text) == is_green
