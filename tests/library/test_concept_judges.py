"""The judges for full-size models, and the language model that writes contexts."""

import io
import json

import numpy as np
import pytest
import skimage.data
from PIL import Image
from transformers import CLIPConfig, CLIPImageProcessorPil, CLIPModel

from audits.concept.judges.base import Concept
from audits.concept.judges.clip import ClipJudge
from audits.concept.judges.faces import FaceJudge
from audits.concept.judges.imagenet import ImageNetJudge
from audits.concept.judges.vision_language import VisionLanguageJudge
from tests import pipelines
from tests.service.fakes import Peer
from unlearning.concept.chat import Chat, contexts_from
from unlearning.concept.contexts import Kind
from unlearning.errors import InputError
from unlearning.face.orl import orl_photos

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


def test_clip_agrees_with_its_own_library_and_judges_no_person(tmp_path):
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    config = CLIPConfig(text_config=pipelines.text_config(16).to_dict(), vision_config=vision)
    (network := CLIPModel(config).eval()).save_pretrained(tmp_path)
    (tokenizer := pipelines.tokenizer()).save_pretrained(tmp_path)
    pictures = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    prompts, judge = ["a kite", "a teapot on a beach"], ClipJudge(str(tmp_path))
    prepare = CLIPImageProcessorPil(do_resize=False, do_center_crop=False)
    given = tokenizer(prompts, padding=True, return_tensors="pt")
    theirs = network(**given, **prepare(list(pictures), return_tensors="pt"))
    cosines = (theirs.image_embeds * theirs.text_embeds).sum(dim=1).detach().numpy()
    assert judge.agreement(pictures, prompts) == pytest.approx(cosines, abs=1e-3)
    assert judge.detector(Concept("Somebody", Kind.PERSON, pictures)) is None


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
