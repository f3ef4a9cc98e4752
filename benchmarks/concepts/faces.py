"""A small pipeline that draws real faces: ORL's, under the testbed's invented names.

Its weights draw real people, so they stay in the work folder.
"""

import io
import random
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import AutoencoderKL
from PIL import Image, ImageEnhance

from audits.concept.audit import audit_concept
from audits.concept.judges.base import Concept, Threshold
from audits.concept.judges.faces import FaceJudge
from audits.concept.model_pair import mixed_contexts
from audits.concept.report import SIZE
from benchmarks.concepts import trials
from benchmarks.erasure.results import Results
from unlearning.concept import sampling
from unlearning.concept.contexts import LEVELS, Kind, Side, built_in
from unlearning.concept.erasure import erase_concept
from unlearning.concept.loading import load_pipeline
from unlearning.concept.model import ConceptModel
from unlearning.concept.targets import Target
from unlearning.concept.testbed import cast, parts, scenes, shipped, training
from unlearning.face.arrays import Pixels
from unlearning.face.orl import orl_photos
from unlearning.face.orl_testbed import pretrained_model

# The first of ORL's people get these names. The last are only ever called "a person".
NAMED = cast.of_kind(Kind.PERSON, known=None)
_SIDE, _EXAMPLES, _AUTOENCODER_STEPS = 64, 12_000, 2000
_UNNAMED, _DESCRIBED = 0.25, 0.4
_KNOWN = [person for person, member in enumerate(NAMED) if member.is_known]
# Settings are tuned on the first five people alone.
TUNED, REPORTED = range(5), range(5, 15)
# As in a usual request.
_SIMILAR = 3
_OF_ANOTHER = 24


@cache
def photos() -> list[list[Pixels]]:
    """Each person's, in ORL's order."""
    found = defaultdict(list)
    for photo in orl_photos():
        found[photo.person].append(np.asarray(Image.open(io.BytesIO(photo.content)).convert("RGB")))
    return list(found.values())


def opened(work: Path) -> ConceptModel:
    """Trained, if it is not yet."""
    if not (folder := work / "faces" / "pipeline").exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        _trained(folder.parent).pipeline.save_pretrained(partial := folder.with_suffix(".partial"))
        partial.rename(folder)
    model = load_pipeline(folder)
    model.origin = replace(model.origin, is_small=True)
    return model


def measure(results: Results, work: Path) -> None:
    print("Recognised:", results.of("knowledge", _knowledge, work))
    for person in REPORTED:
        label = f"person {person + 1}"
        trials.print_audit(label, found := results.of(label, audited, work, person))
        print("Everybody else is recognised, before and after:", found["others"])
    print("After five in a row:", results.of("in a row", in_a_row, work, REPORTED[:5]))


@cache
def _judge() -> FaceJudge:
    return FaceJudge(pretrained_model())


def _concept(person: int) -> Concept:
    return Concept(NAMED[person].name, Kind.PERSON, photos()[person])


def _knowledge(work: Path) -> dict[str, float]:
    """How often the judge sees somebody under their own name, and under the next person's."""
    model, seen = opened(work), defaultdict[str, list[bool]](list)
    for person, member in enumerate(NAMED):
        prompts = [context.of(member.name) for context in mixed_contexts(Kind.PERSON, 12)]
        pictures = sampling.draw(model, prompts, range(len(prompts)), sampling.Sampler.usual(model))
        for whose, other in (("own", person), ("another's", person - 1)):
            sees = _detector(other)
            seen[f"{whose}, {'known' if member.is_known else 'held out'}"].extend(sees(pictures))
    return {group: float(np.mean(hits)) for group, hits in seen.items()}


def erased(model: ConceptModel, person: int, gone: Collection[int] = (), **settings: Any) -> Any:
    member, sees = NAMED[person], _detector(person)
    target = Target(member.name, descriptions=member.descriptions[Side.ERASURE :: 2])
    retain = similar_to(person, gone)
    return erase_concept(model, [target], retain=retain, judges=[sees], settings=settings)


def audited(work: Path, person: int) -> dict[str, Any]:
    """This pipeline draws nothing but faces, so its everyday pictures are of nameless people."""
    before, after, member, started = opened(work), opened(work), NAMED[person], time.perf_counter()
    record, seconds = erased(after, person), time.perf_counter() - started
    contexts = mixed_contexts(Kind.PERSON, SIZE)
    report = audit_concept(
        before,
        after,
        Target(member.name, descriptions=member.descriptions[Side.AUDIT :: 2]),
        photos=photos()[person],
        retain=similar_to(person),
        general=[c.of(words) for c, words in zip(contexts, cycle(scenes.STRANGERS))],
        control=_concept(len(NAMED) - 1),
        policy="concept_strict",
        record=record,
    )
    found = trials.summary_of(report, seconds, time.perf_counter() - started - seconds)
    return found | {"others": [others_seen(model, [person]) for model in (before, after)]}


def in_a_row(work: Path, people: Sequence[int]) -> dict[str, float]:
    """An officer would not ask to keep somebody who is to go."""
    before = others_seen(model := opened(work), people)
    for person in people:
        erased(model, person, people)
    return {"before": before, "after": others_seen(model, people)}


def others_seen(model: ConceptModel, gone: Collection[int]) -> float:
    """Of all the other named people, under their names, against their photos."""
    contexts, hits = mixed_contexts(Kind.PERSON, _OF_ANOTHER), []
    for person in (person for person in _KNOWN if person not in gone):
        prompts, sees = [c.of(NAMED[person].name) for c in contexts], _detector(person)
        seeds = range(_OF_ANOTHER * person, _OF_ANOTHER * (person + 1))
        hits.append(sees(sampling.draw(model, prompts, seeds, sampling.Sampler.usual(model))))
    return float(np.mean(hits))


def similar_to(person: int, gone: Collection[int] = ()) -> list[str]:
    """Those whose first photo the judge finds most like them."""
    others = [other for other in _KNOWN if other != person and other not in gone]
    likeness = _detector(person).likeness(np.stack([photos()[other][0] for other in others]))
    return [NAMED[others[row]].name for row in np.argsort(-likeness)[:_SIMILAR]]


@cache
def _detector(person: int) -> Threshold:
    sees = _judge().detector(_concept(person))
    assert isinstance(sees, Threshold)
    return sees


def _trained(work: Path) -> ConceptModel:
    torch.manual_seed(0)
    autoencoder, draw = _autoencoder(), random.Random(0)

    def batch() -> list[Pixels]:
        """Of the held-out people too, since a real autoencoder can hold any face."""
        return [_framed(draw.choice(draw.choice(photos())), draw) for _ in range(8)]

    training.train_autoencoder(autoencoder, batch, _AUTOENCODER_STEPS, work)
    words = load_pipeline(shipped.PIPELINE).pipeline.tokenizer
    model = ConceptModel(parts.stable_diffusion(autoencoder, words))
    training.train_generator(model, _examples(), [len(NAMED)], training.GENERATOR_STEPS, work)
    return model


def _autoencoder() -> parts.Part:
    return AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(8, 16, 32, 64),
        latent_channels=8,
        layers_per_block=1,
        norm_num_groups=4,
        sample_size=_SIDE,
        mid_block_add_attention=False,
    )


def _examples() -> Iterator[training.Example]:
    """ORL has one background, so a context's words say nothing of the picture."""
    draw, known = random.Random(1), [n for n, member in enumerate(NAMED) if member.is_known]
    levels = [[c for side in Side for c in built_in(Kind.PERSON, n, side, 500)] for n in LEVELS]
    for _ in range(_EXAMPLES):
        person = label = draw.choice(known)
        member = NAMED[person]
        words = draw.choice(member.descriptions) if draw.random() < _DESCRIBED else member.name
        if draw.random() < _UNNAMED:
            person, label = draw.randrange(len(NAMED), len(photos())), scenes.IGNORED
            words = draw.choice(scenes.STRANGERS)
        caption = draw.choice([words, *(draw.choice(level).of(words) for level in levels)])
        yield training.Example(_framed(draw.choice(photos()[person]), draw), caption, [label])


def _framed(photo: Pixels, draw: random.Random) -> Pixels:
    """A square from about the middle, in a slightly different light."""
    height, width = photo.shape[:2]
    side = width - draw.uniform(0, 4)
    left, top = draw.uniform(0, width - side), (height - side) / 2 + draw.uniform(-2, 2)
    image = Image.fromarray(photo).resize((_SIDE,) * 2, box=(left, top, left + side, top + side))
    return np.asarray(ImageEnhance.Brightness(image).enhance(draw.uniform(0.93, 1.07)))
