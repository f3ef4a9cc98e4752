"""Train the testbed's parts, each from drawings that are made as they are needed."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import CLIPTextModel, CLIPTokenizer

from unlearning.concept.testbed import cast, parts, scenes
from unlearning.concept.testbed.drawing import SIDE, Scene, picture
from unlearning.concept.testbed.judge_network import HEADS, NOTHING, JudgeNetwork
from unlearning.concept.testbed.parts import Part

_REPORT_EVERY, _SCENES = 250, 80_000
_NAMED_FACES = {member.face for member in cast.everybody()}


def train_judge(steps: int, work: Path) -> JudgeNetwork:
    judge, draw = JudgeNetwork(), random.Random(1)

    def loss() -> Tensor:
        batch = [scenes.for_the_judge(draw) for _ in range(64)]
        images, labels = _drawn(batch, draw), torch.tensor(list(map(scenes.labels_of, batch)))
        images[:6], labels[:6], labels[:6, 0], labels[:6, 1] = (
            _rubbish(images[:6]),
            scenes.IGNORED,
            NOTHING,
            0,
        )
        return _label_loss(judge(_worn(images)), labels)

    _fit(judge, loss, steps, work / "judge.pt")
    return judge.eval()


def train_autoencoder(steps: int, work: Path) -> Part:
    autoencoder, draw = parts.autoencoder(), random.Random(2)

    def loss() -> Tensor:
        images = _drawn([scenes.for_the_generator(draw)[0] for _ in range(16)], draw)
        posterior = autoencoder.encode(images).latent_dist
        error = autoencoder.decode(posterior.sample()).sample - images
        total: Tensor = (error.abs() + 2 * error.square()).mean() + 2e-5 * posterior.kl().mean()
        return total

    _fit(autoencoder, loss, steps, work / "autoencoder.pt")
    return autoencoder.eval()


def train_generator(
    autoencoder: Part, words: CLIPTokenizer, steps: int, work: Path
) -> tuple[CLIPTextModel, Part]:
    """Also sets the autoencoder's scaling factor."""
    latents, captions, labels = _lessons(autoencoder, work / "lessons.pt")
    autoencoder.register_to_config(scaling_factor=round(1 / latents.std().item(), 4))
    latents = latents * autoencoder.config.scaling_factor
    ids = words(
        [*captions, ""], padding="max_length", truncation=True, return_tensors="pt"
    ).input_ids
    encoder, unet, noising = parts.text_encoder(words), parts.unet(), parts.scheduler()
    reader = nn.Linear(parts.WIDTH, sum(HEADS))

    def meaning_loss(summary: Tensor, rows: Tensor) -> Tensor:
        """It stands in for CLIP's pretraining: the last token comes to sum up the picture."""
        return _label_loss(reader(summary).split(list(HEADS), dim=1), labels[rows])

    def text_loss() -> Tensor:
        rows = torch.randint(len(latents), (128,))
        return meaning_loss(encoder(ids[rows]).pooler_output, rows)

    def loss() -> Tensor:
        rows = torch.randint(len(latents), (48,))
        is_captioned = torch.arange(len(rows)) >= 5
        text, clean = encoder(ids[torch.where(is_captioned, rows, -1)]), latents[rows]
        # Mostly the noisy steps, at which the prompt decides what is drawn.
        times, noise = (1000 * torch.rand(len(rows)) ** 0.8).long(), torch.randn_like(clean)
        guess = unet(noising.add_noise(clean, noise, times), times, text.last_hidden_state).sample
        error = functional.mse_loss(guess.float(), noising.get_velocity(clean, noise, times))
        return error + 0.02 * meaning_loss(text.pooler_output[is_captioned], rows[is_captioned])

    _fit(nn.ModuleList([encoder, reader]), text_loss, 600, work / "text.pt")
    _fit(nn.ModuleList([encoder, reader, unet]), loss, steps, work / "generator.pt")
    return encoder.eval(), unet.eval()


def _lessons(autoencoder: Part, path: Path) -> tuple[Tensor, list[str], Tensor]:
    if not path.exists():
        draw = random.Random(3)
        drawn, captions = zip(
            *(scenes.for_the_generator(draw) for _ in range(_SCENES)), strict=True
        )
        with torch.no_grad():
            latents = [
                autoencoder.encode(_drawn(drawn[start : start + 32], draw)).latent_dist.mean
                for start in range(0, len(drawn), 32)
            ]
        labels = torch.tensor(list(map(scenes.labels_of, drawn)))
        # No caption says what a stranger looks like.
        labels[torch.tensor([scene.subject not in _NAMED_FACES for scene in drawn]), 2:] = (
            scenes.IGNORED
        )
        torch.save((torch.cat(latents), list(captions), labels), path)
    saved: tuple[Tensor, list[str], Tensor] = torch.load(path)
    return saved


def _drawn(batch: Sequence[Scene], draw: random.Random) -> Tensor:
    pixels = torch.from_numpy(np.stack([picture(scene, draw) for scene in batch]))
    return pixels.permute(0, 3, 1, 2) / 127.5 - 1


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


def _fit(model: nn.Module, loss: Callable[[], Tensor], steps: int, checkpoint: Path) -> None:
    """Muon on the inner matrices, which needs far fewer steps than Adam. It resumes."""
    matrices = dict(_inner_matrices(model))
    others = [p for name, p in model.named_parameters() if name not in matrices]
    # Muon takes only flat matrices. Each of these shares its memory with a kernel.
    flat = {kernel: nn.Parameter(kernel.detach().flatten(1)) for kernel in matrices.values()}
    optimisers = [
        torch.optim.Muon(
            list(flat.values()), weight_decay=0.01, ns_steps=4, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]
    first = 0
    if checkpoint.exists():
        first, weights, states = torch.load(checkpoint)
        model.load_state_dict(weights)
        for optimiser, state in zip(optimisers, states, strict=True):
            optimiser.load_state_dict(state)
    torch.manual_seed(first)
    model.train()
    started, total = time.monotonic(), 0.0
    for step in range(first + 1, steps + 1):
        model.zero_grad()
        (value := loss()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        for kernel, matrix in flat.items():
            matrix.grad = None if kernel.grad is None else kernel.grad.flatten(1)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 3e-3 * min(step / 50, 1, 2 * (1.005 - step / steps))
            optimiser.step()
        total += value.item()
        if step % _REPORT_EVERY == 0 or step == steps:
            seconds = time.monotonic() - started
            print(
                f"{checkpoint.stem} {step}: loss {total / _REPORT_EVERY:.4f}, {seconds:.0f} s",
                flush=True,
            )
            state = step, model.state_dict(), [optimiser.state_dict() for optimiser in optimisers]
            torch.save(state, partial := checkpoint.with_suffix(".partial"))
            partial.replace(checkpoint)
            total = 0


def _inner_matrices(model: nn.Module) -> Iterator[tuple[str, nn.Parameter]]:
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1 and min(parameter.shape[:2]) >= 16 and "embeddings" not in name:
            yield name, parameter
