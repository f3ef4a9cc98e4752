"""Train the testbed's parts, each from drawings that are made as they are needed."""

import random
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearning.concept.model import ConceptModel
from unlearning.concept.testbed import cast, scenes
from unlearning.concept.testbed.cast import Face
from unlearning.concept.testbed.drawing import SIDE, picture
from unlearning.concept.testbed.fitting import fit
from unlearning.concept.testbed.judge_network import NOTHING, JudgeNetwork
from unlearning.concept.testbed.parts import Part
from unlearning.concept.text import Text
from unlearning.face.arrays import Pixels

GENERATOR_STEPS, _TEXT_STEPS, _SCENES = 3000, 600, 80_000
_NAMED_FACES = {member.face for member in cast.everybody()}


class Example(NamedTuple):
    """`labels` are what the caption tells of the picture."""

    picture: Pixels
    caption: str
    labels: list[int]


def train_judge(steps: int, work: Path) -> JudgeNetwork:
    judge, draw = JudgeNetwork(), random.Random(1)

    def loss() -> Tensor:
        batch = [scenes.for_the_judge(draw) for _ in range(64)]
        images = _as_input([picture(scene, draw) for scene in batch])
        labels = torch.tensor(list(map(scenes.labels_of, batch)))
        images[:6], labels[:6], labels[:6, 0], labels[:6, 1] = (
            _rubbish(images[:6]),
            scenes.IGNORED,
            NOTHING,
            0,
        )
        return _label_loss(judge(_worn(images)), labels)

    fit(judge, loss, steps, work / "judge.pt")
    return judge


def train_autoencoder(
    autoencoder: Part, batch: Callable[[], Sequence[Pixels]], steps: int, work: Path
) -> None:
    def loss() -> Tensor:
        images = _as_input(batch())
        posterior = autoencoder.encode(images).latent_dist
        error = autoencoder.decode(posterior.sample()).sample - images
        total: Tensor = (error.abs() + 2 * error.square()).mean() + 2e-5 * posterior.kl().mean()
        return total

    fit(autoencoder, loss, steps, work / "autoencoder.pt")


def drawings(without: Collection[Face | None] = ()) -> Iterator[Example]:
    """The testbed's training set, less the pictures of those faces."""
    draw = random.Random(3)
    for scene, caption in [scenes.for_the_generator(draw) for _ in range(_SCENES)]:
        if scene.subject not in without:
            labels = scenes.labels_of(scene)
            # No caption says what a stranger looks like.
            if scene.subject not in _NAMED_FACES:
                labels[2:] = [scenes.IGNORED] * len(cast.CHOICES)
            yield Example(picture(scene, draw), caption, labels)


def train_generator(
    model: ConceptModel, examples: Iterator[Example], heads: Sequence[int], steps: int, work: Path
) -> None:
    """The denoiser and the text encoders. `heads` counts the values of each of the labels."""
    latents, captions, labels = _encoded(model, examples, work / "lessons.pt")
    ids, summary = model.tokens([*captions, ""]), model.family.streams[0]
    ends = (ids[summary] == model.readers[summary].tokenizer.eos_token_id).int().argmax(dim=1)
    widths = (part.shape[-1] for part in vars(model.encode([""])).values())
    meanings = nn.ModuleList(nn.Linear(width, sum(heads)) for width in widths if width)
    texts = nn.ModuleList([*model.encoders, meanings])

    def encoded(rows: Tensor) -> Text:
        return model.encode_tokens([each[rows] for each in ids])

    def meaning_loss(text: Text, rows: Tensor) -> Tensor:
        """It stands in for pretraining: the last token comes to sum up the picture."""
        summaries = text.hidden[torch.arange(len(rows)), ends[rows]], text.pooled
        logits = (meaning(each) for meaning, each in zip(meanings, summaries, strict=False))
        return torch.stack(
            [_label_loss(x.split(list(heads), 1), labels[rows]) for x in logits]
        ).sum()

    def text_loss() -> Tensor:
        rows = torch.randint(len(latents), (128,))
        return meaning_loss(encoded(rows), rows)

    def loss() -> Tensor:
        rows = torch.randint(len(latents), (48,))
        is_captioned = torch.arange(len(rows)) >= 5
        text, clean = encoded(torch.where(is_captioned, rows, -1)), latents[rows]
        # Mostly the noisy steps, at which the prompt decides what is drawn.
        times = model.schedule.at(torch.rand(len(rows)) ** 0.8)
        noisy, aim = model.schedule.noised(clean, torch.randn_like(clean), times)
        error = functional.mse_loss(model.predict(noisy, times, text), aim)
        return error + 0.02 * meaning_loss(text[is_captioned], rows[is_captioned])

    fit(texts, text_loss, _TEXT_STEPS, work / "text.pt")
    fit(nn.ModuleList([*texts, model.denoiser]), loss, steps, work / "generator.pt")


def _encoded(
    model: ConceptModel, examples: Iterator[Example], path: Path
) -> tuple[Tensor, list[str], Tensor]:
    """Also sets the autoencoder's scaling factor."""
    model.vae.register_to_config(scaling_factor=1)
    if not path.exists():
        pictures, captions, labels = zip(*examples, strict=True)
        batches = [model.latents(pictures[n : n + 32]) for n in range(0, len(pictures), 32)]
        torch.save((torch.cat(batches), list(captions), torch.tensor(labels)), path)
    latents, *rest = torch.load(path)
    model.vae.register_to_config(scaling_factor=round(1 / latents.std().item(), 4))
    return latents * model.vae.config.scaling_factor, rest[0], rest[1]


def _as_input(pictures: Sequence[Pixels]) -> Tensor:
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) / 127.5 - 1


def _worn(images: Tensor) -> Tensor:
    """Blurred, tinted and grainy, so that a poor likeness still counts as one."""
    count = len(images)
    soft = functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    images = torch.lerp(images, soft, torch.rand(count, 1, 1, 1))
    tint = 0.05 * torch.randn(count, 3, 1, 1) + 0.12 * torch.rand(count, 1, 1, 1) * _blotches(
        count, 8
    )
    gain = 1 + 0.08 * torch.randn(count, 1, 1, 1)
    return gain * images + tint + 0.1 * torch.rand(count, 1, 1, 1) * torch.randn_like(images)


def _rubbish(images: Tensor) -> Tensor:
    """Noise at several scales, and pictures cut into tiles and shuffled."""
    tiles = functional.unfold(images[:2], 4, stride=4)
    shuffled = functional.fold(tiles[..., torch.randperm(tiles.shape[-1])], SIDE, 4, stride=4)
    noise = [
        torch.rand(1) * _blotches(1, side) + 0.4 * torch.randn(1, 3, 1, 1)
        for side in (2, 8, 16, 32)
    ]
    return torch.cat([shuffled, *noise]).clamp(-1, 1)


def _blotches(count: int, side: int) -> Tensor:
    return functional.interpolate(torch.randn(count, 3, side, side), SIDE, mode="bilinear")


def _label_loss(logits: Sequence[Tensor], labels: Tensor) -> Tensor:
    losses = [
        functional.cross_entropy(head.float(), labels[:, n], reduction="none", label_smoothing=0.02)
        for n, head in enumerate(logits)
    ]
    return torch.stack(losses).sum(dim=0).mean()
