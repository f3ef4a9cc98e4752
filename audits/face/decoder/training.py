"""Train a decoder on a recogniser's embeddings of a pool of people."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from audits.face.decoder.denoiser import Denoiser
from audits.face.decoder.own import OwnDecoder, grey_faces
from audits.face.decoder.settings import (
    MIN_POOL,
    DecoderRecord,
    DecoderSettings,
    parse_decoder_settings,
)
from unlearning.devices import best_device, exact_convolutions
from unlearning.errors import InputError
from unlearning.face.checkpoints import Checkpoints
from unlearning.face.formats.base import FaceModel
from unlearning.face.optimising import Descent
from unlearning.face.people import FacePhoto, by_person, choose_probes, crops_of
from unlearning.progress import Progress, chunks, silent

_CHUNK = 128
_MOST_FITTED_PIXELS = 1 << 26
# A small pool is learnt by heart in more passes than this, and then denoises nobody else.
_MOST_EPOCHS = 40


def train_decoder(
    model: FaceModel,
    photos: Sequence[FacePhoto],
    *,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> OwnDecoder:
    """Learn to draw faces from `model`'s embeddings. Photos for the audit alone are left out.

    The decoder is personal data of everyone in its pool.
    """
    parsed = parse_decoder_settings(settings or {})
    pool = by_person(photo for photo in choose_probes(photos) if not photo.use.audit_only)
    if len(pool) < MIN_POOL:
        raise InputError(
            f"A decoder needs photos of at least {MIN_POOL} people, and has {len(pool)}. "
            "Holdout and reference photos do not count."
        )
    ordered = [photo for theirs in pool.values() for photo in theirs]
    faces, embeddings = _examples(model, ordered, parsed, progress)
    steps = min(parsed.steps, _MOST_EPOCHS * len(faces) // parsed.batch_size)
    record = DecoderRecord(
        model_sha256=model.sha256,
        dimension=embeddings.shape[1],
        settings=parsed.model_copy(update={"steps": steps}),
        seed=seed,
        pool={person: [photo.digest for photo in theirs] for person, theirs in pool.items()},
    )
    # Initial weights and dropout draw on torch's own generator, which the caller gets back as is.
    with torch.random.fork_rng(), exact_convolutions():
        torch.manual_seed(seed)
        network = Denoiser(record.dimension, parsed)
        _fit_linear_part(network, faces, embeddings, parsed)
        checkpoints = _descend(network, faces, embeddings, record, checkpoint, progress)
    decoder = OwnDecoder.saved(network, record)
    checkpoints.delete()
    return decoder


def _examples(
    model: FaceModel, photos: Sequence[FacePhoto], settings: DecoderSettings, progress: Progress
) -> tuple[Tensor, Tensor]:
    faces, embeddings = [], []
    for crops in map(crops_of, chunks(photos, _CHUNK, "Embedding the pool", progress)):
        faces.append(grey_faces(crops, settings).half())
        embeddings.append(torch.tensor(model.metric.comparable(model.embed(crops))))
    return torch.cat(faces), torch.cat(embeddings)


def _fit_linear_part(
    network: Denoiser, faces: Tensor, embeddings: Tensor, settings: DecoderSettings
) -> None:
    network.centre.copy_(embeddings.mean(dim=0))
    rows = torch.randperm(len(faces))[: _MOST_FITTED_PIXELS // settings.side**2]
    both_ways = torch.cat([faces[rows], faces[rows].flip(3)]).float()
    network.linear.fit(
        functional.pixel_unshuffle(both_ways, settings.patch).flatten(1),
        network.identities(embeddings[rows]).repeat(2, 1),
    )


def _descend(
    network: Denoiser,
    faces: Tensor,
    embeddings: Tensor,
    record: DecoderRecord,
    checkpoint: Path | None,
    progress: Progress,
) -> Checkpoints:
    settings, device = record.settings, best_device()
    network.to(device.name).train()

    def loss(step: int) -> Tensor:
        # Each draw depends on the seed and the step alone, so that resuming changes none.
        torch.manual_seed((record.seed << 24) + step)
        rows = torch.randint(len(faces), (settings.batch_size,))
        mirrored = torch.rand(len(rows), 1, 1, 1) < 0.5
        pictures = torch.where(mirrored, faces[rows].flip(3), faces[rows]).float()
        clean = functional.pixel_unshuffle(pictures, settings.patch).to(device.name)
        timesteps = torch.randint(len(network.signal), rows.shape, device=device.name)
        signal, noise = network.signal[timesteps].view(-1, 1, 1, 1), torch.randn_like(clean)
        noisy = signal.sqrt() * clean + (1 - signal).sqrt() * noise
        with torch.autocast(device.name, device.mixed, enabled=device.mixed is not None):
            predicted, usual_error = network(noisy, timesteps, embeddings[rows].to(device.name))
        relative: Tensor = (predicted - noise) / usual_error
        return relative.square().mean()

    descent = Descent(
        list(network.parameters()),
        optimiser="adam",
        rate=settings.learning_rate,
        steps=settings.steps,
    )
    identity = hashlib.sha256(record.model_dump_json().encode()).hexdigest()
    checkpoints = Checkpoints(checkpoint, identity, network, descent)
    checkpoints.run(loss, "Training the decoder", progress)
    return checkpoints
