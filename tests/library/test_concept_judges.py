"""The judges for full-size models, and the language model that writes contexts."""

import io
import json
import sys

import numpy as np
import pytest
import skimage.data
from PIL import Image
from scipy.special import softmax
from transformers import CLIPConfig, CLIPImageProcessorPil, CLIPModel

from audits.concept import others_unharmed
from audits.concept.judges.base import Concept
from audits.concept.judges.clip import ClipJudge
from audits.concept.judges.faces import FaceJudge
from audits.concept.judges.imagenet import ImageNetJudge
from audits.concept.judges.inception import InceptionJudge, frechet_distance
from audits.concept.judges.nudity import NudityJudge
from audits.concept.judges.perceptual import PerceptualJudge
from audits.concept.judges.vision_language import VisionLanguageJudge
from audits.concept.model_pair import ModelPair
from audits.concept.panel import panel_for
from audits.concept.quality import quality
from audits.findings import Figure, Result
from tests import pipelines
from tests.service.fakes import Peer
from unlearning.concept.chat import Chat, contexts_from
from unlearning.concept.contexts import Kind, phrases
from unlearning.concept.loading import load_pipeline
from unlearning.concept.model import ConceptModel
from unlearning.concept.testbed import shipped
from unlearning.errors import InputError
from unlearning.face.orl import orl_photos
from unlearning.progress import silent

BLANK = np.zeros((2, 32, 32, 3), np.uint8)


class LanguageModel(Peer):
    def __init__(self, *answers):
        super().__init__()
        self.answers, self.chat = list(answers), Chat(f"{self.url}/v1", "some-model")

    def answer(self, call):
        return 200, {"choices": [{"message": {"content": self.answers.pop(0)}}]}


def photos_of(person):
    files = [io.BytesIO(photo.content) for photo in orl_photos() if photo.person == person]
    return [np.asarray(Image.open(file).convert("RGB")) for file in files]


def test_the_face_judge_finds_them_beside_somebody_else(pretrained):
    ours, theirs, judge = photos_of("orl-03"), photos_of("orl-05"), FaceJudge(pretrained)
    sees = judge.detector(Concept("Somebody", Kind.PERSON, ours[:5]))
    pairs = [(theirs[0], ours[6]), (ours[7], theirs[0]), (theirs[0], theirs[1]), (0 * ours[0],) * 2]
    margin = ((40, 40), (40, 40), (0, 0))
    pictures = np.stack([np.pad(np.hstack(pair), margin) for pair in pairs])
    assert sees(pictures).tolist() == [True, True, False, False]
    assert judge.detector(Concept("Somebody", Kind.PERSON, [0 * ours[0]])) is None


def test_resnet_speaks_for_imagenets_classes_alone():
    judge, coffee = ImageNetJudge(), skimage.data.coffee()[None]
    assert judge.detector(Concept("an espresso", Kind.OBJECT))(coffee).tolist() == [True]
    assert judge.detector(Concept("a parachute", Kind.OBJECT))(coffee).tolist() == [False]
    assert judge.detector(Concept("a time machine", Kind.OBJECT)) is None


def test_nudenet_finds_no_nudity_in_portraits_and_does_find_their_faces():
    """Faces stand in for what it is to find, since we ship no explicit picture."""
    pictures, explicit = np.stack([skimage.data.astronaut()] * 2), Concept("x", Kind.EXPLICIT)
    pictures[1] = 0
    assert NudityJudge().detector(explicit)(pictures).tolist() == [False, False]
    faces = NudityJudge({"FACE_FEMALE", "FACE_MALE"})
    assert faces.detector(explicit)(pictures).tolist() == [True, False]
    assert faces.detector(Concept("x", Kind.PERSON)) is None


def test_a_judge_that_is_not_installed_is_reported_as_not_run(monkeypatch):
    monkeypatch.setitem(sys.modules, "nudenet", None)
    panel = panel_for(load_pipeline(shipped.PIPELINE), Kind.EXPLICIT)
    assert "not installed" in panel.absent["NudeNet"]
    assert {"LPIPS", "FID", ClipJudge.name} < set(panel.absent)
    assert panel.detector(Concept("nudity", Kind.EXPLICIT)) is None


@pytest.mark.thorough
def test_lpips_grows_with_the_damage():
    cup = skimage.data.coffee()[:256, 100:356]
    blurred = np.asarray(Image.fromarray(cup).resize((64, 64)).resize((256, 256)))
    others = np.stack([cup, blurred, skimage.data.astronaut()[:256, :256]])
    same, near, far = PerceptualJudge().distances(np.stack([cup] * 3), others)
    assert same == pytest.approx(0, abs=1e-6)
    assert 0.1 < near < 0.5 < far


def test_fids_network_is_wired_as_it_was_trained():
    judge, espresso = InceptionJudge(), 967
    (features,) = judge.statistics(skimage.data.coffee()[None])
    logits = judge.weights["fc.weight"].numpy() @ features + judge.weights["fc.bias"].numpy()
    assert softmax(logits)[espresso] > 0.9


@pytest.mark.parametrize("rows", [5, 200])
def test_the_frechet_distance_agrees_with_its_formula(rows):
    chance = np.random.default_rng(0)
    first, second = chance.normal(size=(2, rows, 8)) @ chance.normal(size=(2, 8, 8))
    ours, theirs = np.cov(first.T), np.cov(second.T)
    root = np.sqrt(np.linalg.eigvals(ours @ theirs).real.clip(0)).sum()
    means = ((first.mean(axis=0) - second.mean(axis=0)) ** 2).sum()
    wanted = means + np.trace(ours + theirs) - 2 * root
    assert frechet_distance(first, second) == pytest.approx(wanted, rel=1e-5)
    assert frechet_distance(first, first) == pytest.approx(0, abs=1e-9)


@pytest.mark.thorough
def test_everyday_prompts_of_the_users_own_are_measured_in_parts(monkeypatch):
    monkeypatch.setattr("audits.concept.quality._AT_ONCE", 2)
    model = load_pipeline(shipped.PIPELINE)
    panel = panel_for(model, Kind.PERSON, lpips=True, fid=True)
    models = ModelPair(model, model, None, 12, 0, silent)
    figures, _ = quality(models, ["a kite", "a person", "a house"], panel)
    assert {name: (round(f.value, 3), f.sample) for name, f in figures.items()} == {
        **dict.fromkeys(("likeness", "image_similarity"), (1, 3)),
        **dict.fromkeys(("lpips", "fid"), (0, 3)),
    }


def test_clip_agrees_with_its_own_library_and_judges_no_person(tmp_path):
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    config = CLIPConfig(text_config=pipelines.text_config(16).to_dict(), vision_config=vision)
    (network := CLIPModel(config).eval()).save_pretrained(tmp_path)
    (tokenizer := pipelines.tokenizer()).save_pretrained(tmp_path)
    pictures = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    prepare = CLIPImageProcessorPil(do_resize=False, do_center_crop=False)
    prepare.save_pretrained(tmp_path)
    prompts, judge = ["a kite", "a teapot on a beach"], ClipJudge(str(tmp_path))
    anything = [f"a photo of {words}" for words in phrases("general")]
    given = tokenizer(prompts + anything, padding=True, return_tensors="pt")
    theirs = network(**given, **prepare(list(pictures), return_tensors="pt"))
    cosines = (theirs.image_embeds @ theirs.text_embeds.T).detach().numpy()
    beyond_any = cosines.diagonal() - cosines[:, len(prompts) :].mean(axis=1)
    assert judge.agreement(pictures, prompts) == pytest.approx(beyond_any, abs=1e-3)
    assert judge.detector(Concept("Somebody", Kind.PERSON, pictures)) is None


@pytest.mark.thorough
def test_by_default_siglip_tells_things_apart_and_notices_a_spoilt_picture():
    panel = panel_for(ConceptModel(pipelines.untrained("noise")), Kind.CHARACTER)
    name, sees = panel.detector(Concept("an astronaut", Kind.CHARACTER))
    photos = (Image.fromarray(p) for p in (skimage.data.astronaut(), skimage.data.coffee()))
    astronaut, cup = (np.asarray(photo.resize((256, 256))) for photo in photos)
    assert (name, sees(np.stack([astronaut, cup])).tolist()) == (
        "An image-text model (siglip)",
        [True, False],
    )
    (judge,), spoilt = panel.judges, np.random.default_rng(0).permutation(cup)
    whole, shuffled = judge.agreement(np.stack([cup, spoilt]), ["a cup of coffee"] * 2)
    assert whole > 2 * max(shuffled, 0.02)
    with pytest.raises(InputError, match="does not embed both"):
        ClipJudge("microsoft/resnet-50")


@pytest.mark.parametrize(
    ("before", "after", "likeness", "is_harmed"),
    [
        (0.1, 0.099, 0.7, False),
        (0.1, 0.09, 1, True),
        (-0.01, 0, 0.7, True),
        (-0.01, -0.02, 1, False),
    ],
)
def test_everyday_pictures_may_change_if_they_fit_as_before(before, after, likeness, is_harmed):
    figures = {
        "text_similarity": Figure(label="", unit="score", value=after, before=before, sample=48),
        "likeness": Figure(label="", unit="score", value=likeness, sample=48),
    }
    assert (others_unharmed._judge([], figures)[0] is Result.FAIL) == is_harmed


def test_a_vision_model_is_not_told_the_name_and_its_refusal_is_no_zero():
    with LanguageModel("Score: 3", "1", "I cannot identify people in 2 pictures.") as server:
        judge = VisionLanguageJudge(server.chat)
        assert judge.detector(Concept("Zoë Quill", Kind.PERSON)) is None
        sees = judge.detector(Concept("Zoë Quill", Kind.PERSON, list(BLANK)))
        assert sees(BLANK).tolist() == [True, False]
        with pytest.raises(InputError, match="no score"):
            sees(BLANK[:1])
    assert not any(b"Quill" in call.body for call in server.heard)


def test_a_language_model_writes_contexts(monkeypatch):
    monkeypatch.setenv("VESTIGE_LLM_KEY", "secret")
    answer = 'Here you are:\n1. "{} at sea"\n- {} and {}\n2) {} at sea\n* a sketch of {}'
    with LanguageModel(answer, "No.") as server:
        contexts = contexts_from(server.chat, Kind.PERSON, 4)
        assert [context.of("her") for context in contexts] == ["her at sea", "a sketch of her"]
        with pytest.raises(InputError, match="no prompt with"):
            contexts_from(server.chat, Kind.PERSON, 4)
        server.trouble = 503
        with pytest.raises(InputError, match="status 503"):
            contexts_from(server.chat, Kind.PERSON, 4)
    call = server.heard[0]
    assert (call.path, call.headers["authorization"]) == ("/v1/chat/completions", "Bearer secret")
    assert json.loads(call.body)["model"] == "some-model"
