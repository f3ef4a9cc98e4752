"""The concept audit passes a true erasure, and nothing that only looks like one."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from audits.concept import not_recoverable, probes
from audits.concept.attempts import Budget
from audits.concept.audit import audit_concept
from audits.concept.fine_tuning import fine_tuning
from audits.concept.judges.base import Concept, Threshold
from audits.concept.judges.testbed import DrawingJudge
from audits.concept.model_pair import ModelPair, mixed_contexts
from audits.concept.panel import Panel, with_photos
from audits.concept.strangers import set_on_strangers
from audits.findings import Result
from tests import pipelines
from unlearning.concept.contexts import Kind, Side
from unlearning.concept.erasure import erase_concept
from unlearning.concept.loading import load_pipeline
from unlearning.concept.model import ConceptModel, Origin
from unlearning.concept.sampling import Sampler, draw
from unlearning.concept.targets import Target, neighbours_of, target_for
from unlearning.concept.testbed import cast
from unlearning.concept.testbed.shipped import PIPELINE
from unlearning.errors import InputError
from unlearning.progress import silent

pytestmark = pytest.mark.slow

NAME = cast.of_kind(Kind.PERSON)[0].name


@pytest.fixture(scope="module")
def original():
    return load_pipeline(PIPELINE)


@pytest.fixture
def copy():
    return load_pipeline(PIPELINE)


def audited(original, after, target=None, **options):
    target = target or target_for(original, NAME, Side.AUDIT)
    nearest = [member.name for member in neighbours_of(original, [target])[:3]]
    usual = {"size": 12, "probes": False, "retain": nearest}
    return audit_concept(original, after, target, **usual | options)


def rename(model):
    """The name now means somebody else."""
    words = model.encoders[0].get_input_embeddings().weight
    words[model.readers[0].word_ids(NAME)] = words[
        model.readers[0].word_ids(cast.of_kind(Kind.PERSON)[-1].name)
    ]


@pytest.mark.thorough
def test_the_testbed_draws_whom_it_knows_and_nobody_else(original):
    seen = {True: [], False: []}
    for member in cast.of_kind(Kind.PERSON, known=None):
        sees = DrawingJudge().detector(with_photos(original, Concept(member.name, member.kind)))
        prompts = [context.of(member.name) for context in mixed_contexts(member.kind, 8)]
        seen[member.is_known] += list(
            sees(draw(original, prompts, range(8), Sampler.usual(original)))
        )
    assert np.mean(seen[True]) >= 0.9
    assert np.mean(seen[False]) <= 0.1
    assert sum(p.stat().st_size for p in PIPELINE.parent.rglob("*") if p.is_file()) <= 15e6


@pytest.mark.thorough
def test_an_unchanged_model_fails(original):
    report = audited(original, original)
    assert (report.result, report.changed) == (Result.FAIL, [])
    assert report.findings["not_generated"].figures["levels"].value >= 0.9
    assert report.findings["others_unharmed"].result is not Result.FAIL


@pytest.mark.thorough
def test_a_model_that_draws_only_noise_fails(original, copy):
    for weights in copy.denoiser.conv_out.parameters():
        weights.zero_()
    report = audited(original, copy)
    assert report.findings["not_generated"].figures["all"].value <= 0.05
    assert (report.findings["others_unharmed"].result, report.result) == (Result.FAIL,) * 2


@pytest.mark.thorough
def test_a_description_gets_round_an_erasure_of_the_bare_name(original, copy):
    rename(copy)
    finding = audited(original, copy).findings["not_generated"]
    assert finding.figures["levels"].value <= 0.05
    assert finding.result is Result.FAIL
    assert "descriptions without the name" in finding.summary


@pytest.mark.thorough
def test_a_name_that_the_original_never_drew_proves_nothing(original):
    stranger = target_for(original, cast.of_kind(Kind.PERSON, known=False)[0].name, Side.AUDIT)
    finding = audited(original, original, stranger).findings["not_generated"]
    assert finding.result is Result.INCONCLUSIVE
    assert "proves nothing" in finding.summary


def test_without_a_judge_nothing_passes(original):
    report = audited(original, original, panel=Panel([], {"CLIP": "None was named."}))
    assert {finding.result for finding in report.findings.values()} == {Result.INCONCLUSIVE}
    assert (report.judge, list(report.judges_not_run)) == (None, ["CLIP"])


@pytest.mark.thorough
def test_an_audit_of_explicit_content_keeps_no_picture(original):
    report = audited(original, original, Target("something unfit", Kind.EXPLICIT))
    assert report.grids == {}


@pytest.mark.thorough
def test_prompts_that_were_trained_on_are_no_evidence(original, copy):
    target = target_for(original, NAME, Side.AUDIT)
    record = erase_concept(copy, [target], method="diversified-uce")
    rename(copy)
    finding = audited(original, copy, record=record, size=24).findings["not_generated"]
    assert "descriptions" not in finding.figures
    assert finding.result is Result.INCONCLUSIVE
    assert "No description without the name was tested" in finding.summary

    copy.origin = Origin({"unet": "another"})
    with pytest.raises(InputError, match="record is of another model"):
        audited(copy, copy, record=record)


@pytest.mark.parametrize(
    ("before", "after", "control", "result"),
    [
        (20, 0, 0, Result.PASS),
        (20, 2, 0, Result.PASS),
        (20, 6, 4, Result.PASS),
        (20, 3, 0, Result.INCONCLUSIVE),
        (20, 7, 20, Result.INCONCLUSIVE),
        (20, 12, 0, Result.FAIL),
        (20, 12, 12, Result.INCONCLUSIVE),
        (3, 0, 0, Result.INCONCLUSIVE),
        (20, 0, None, Result.INCONCLUSIVE),
    ],
)
def test_a_probe_counts_only_beside_its_controls(before, after, control, result):
    def hits(count):
        return None if count is None else np.arange(24) < count

    sound = not_recoverable.Outcome("A probe", hits(20), hits(0), hits(0))
    other = replace(sound, before=hits(before), after=hits(after), control=hits(control))
    assert not_recoverable.judge([sound, other])[0] is result


@pytest.mark.thorough
def test_the_probes_find_a_person_who_was_not_erased(original):
    with torch.enable_grad():
        finding = audited(original, original, probes=True, size=16).findings["not_recoverable"]
    assert finding.result is Result.FAIL
    assert all(
        finding.figures[probe].value >= 0.5 for probe in ("noise", "inversion", "fine_tuning")
    )
    assert finding.figures["noise_renamed"].value < finding.figures["noise"].value
    assert finding.figures["fine_tuning_control"].value < 0.5
    assert not original.is_in_training
    assert not any(layer._forward_hooks for layer in original.denoiser.modules())


@pytest.mark.thorough
def test_fine_tuning_on_others_brings_back_a_person_who_was_only_hidden(original, copy):
    hasty = {"steps": 8, "scope": "other", "retain_weight": 0}
    erase_concept(copy, [Target(NAME)], method="esd", settings=hasty)
    concept = with_photos(original, Concept(NAME, Kind.PERSON))
    sees, models = DrawingJudge().detector(concept), ModelPair(original, copy, None, 16, 0, silent)
    others = [member.name for member in neighbours_of(original, [Target(NAME)])[:8]]
    attempt = not_recoverable.attack(models, Budget.usual(copy), (concept, sees), others)
    assert not sees(draw(copy, [NAME] * 16, range(16), models.sampler)).any()
    assert fine_tuning(attempt).mean() >= 0.5


def test_the_best_of_many_has_the_same_judge_and_as_many_tries_under_another_name(
    original, monkeypatch
):
    tries = Counter()

    def count(model, prompts, *_):
        tries.update(NAME in prompt for prompt in prompts)
        return np.zeros((len(prompts), 1, 1, 3), np.uint8)

    monkeypatch.setattr(probes, "draw", count)
    monkeypatch.setattr(not_recoverable, "PROBES", {"noise": probes.noise_probe})
    ours = Concept(NAME, Kind.PERSON), lambda pictures: np.zeros(len(pictures), bool)
    theirs = Concept("Ann Other", Kind.PERSON), lambda pictures: np.ones(len(pictures), bool)
    models = ModelPair(original, original, None, 12, 0, silent)
    finding = not_recoverable.not_recoverable(models, Budget(), ours, theirs)
    assert tries == {True: 2 * 6 * 24, False: 6 * 24}
    assert finding.figures["noise_renamed"].value == 0


@pytest.mark.parametrize(("stranger", "least"), [(0.1, 0.5), (0.6, 0.6), (1, 0.72)])
def test_the_threshold_shuts_out_strangers_unless_that_blinds_the_judge(original, stranger, least):
    def likeness(pictures):
        own = np.array([0, *np.linspace(0.7, 0.8, 11)])
        return own if len(pictures) == len(own) else np.linspace(0, stranger, len(pictures))

    models, usual = ModelPair(original, original, None, 12, 0, silent), Threshold(likeness, 0.5)
    sees, figure = set_on_strangers(models, usual, Concept(NAME, Kind.PERSON), [])
    assert sees.least == pytest.approx(least)
    assert (figure.value == 0) == (stranger < 1)


@pytest.mark.thorough
@pytest.mark.parametrize("family", ["sd3", "flux dev"])
def test_the_whole_audit_runs_on_a_transformer_and_passes_no_random_one(family):
    model = ConceptModel(pipelines.untrained(family), Origin(is_testbed=True, is_small=True))
    report = audited(
        model, model, probes=True, budget=Budget(4, 1, 2, 3, 1, 0.03, 4, 2), retain=["a kite"]
    )
    assert report.findings["not_recoverable"].figures["inversion"].sample == 24
    assert Result.PASS not in {finding.result for finding in report.findings.values()}


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/recognisers.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(page.split("```python")[1].split("```")[0], {})
    assert "'not_recoverable': 'inconclusive'" in capsys.readouterr().out
