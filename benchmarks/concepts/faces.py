"""A small pipeline that draws real faces: ORL's, under the testbed's invented names.

Its weights draw real people, so they stay in the work folder.
"""

import io
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from diffusers import AutoencoderKL
from PIL import Image, ImageEnhance

from unlearning.concept.contexts import LEVELS, Kind, Side, built_in
from unlearning.concept.loading import load_pipeline
from unlearning.concept.model import ConceptModel
from unlearning.concept.testbed import cast, parts, scenes, shipped, training
from unlearning.face.arrays import Pixels
from unlearning.face.orl import orl_photos

# The first of ORL's people get these names. The last are only ever called "a person".
NAMED = cast.of_kind(Kind.PERSON, known=None)
_SIDE, _EXAMPLES, _AUTOENCODER_STEPS = 64, 12_000, 2000
_UNNAMED, _DESCRIBED = 0.25, 0.4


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
