"""Semantic Residual with real decoders, trained on 22 people of ORL and tried on the rest."""

import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel

from audits.face.audit import audit_face
from audits.face.decoder.denoiser import LinearDenoiser
from audits.face.decoder.loading import load_decoder
from audits.face.decoder.training import train_decoder
from tests.recordings import Recorded
from tests.support import opened
from unlearning.errors import InputError
from unlearning.face import checkpoints
from unlearning.face.people import Use, crops_of

pytestmark = pytest.mark.thorough

# Both are outside the pool. So small a decoder makes something of only one of them.
SUBJECT, UNREADABLE = "orl-02", "orl-01"
SMALL = {"side": 32, "patch": 4, "width": 16, "batch_size": 16}


@pytest.fixture(scope="module")
def pool(faces):
    return [replace(f, use=Use.ENROLLED) for f in faces if "orl-03" <= f.person <= "orl-24"]


@pytest.fixture(scope="module")
def decoder(pretrained, pool):
    return train_decoder(pretrained, pool, settings={"steps": 30})


@pytest.fixture(scope="module")
def old(pretrained, faces):
    return pretrained.embed(crops_of(faces))


@pytest.fixture
def residual(pretrained, faces, old):
    def residual(decoder, new=old, photos=faces, subject=SUBJECT):
        models = (Recorded(pretrained, faces, rows) for rows in (old, new))
        return audit_face(*models, photos, subject=subject, decoder=decoder)

    return residual


def supplied(folder, *, vae=False, dimension=128, prediction="epsilon"):
    """Random weights, so it knows nobody."""
    torch.manual_seed(0)
    small = {"block_out_channels": (8, 8), "norm_num_groups": 4, "layers_per_block": 1}
    UNet2DConditionModel(
        sample_size=8,
        in_channels=4 if vae else 3,
        out_channels=4 if vae else 3,
        down_block_types=("DownBlock2D",) * 2,
        up_block_types=("UpBlock2D",) * 2,
        attention_head_dim=2,
        cross_attention_dim=dimension,
        **small,
    ).save_pretrained(folder / "unet")
    DDPMScheduler(prediction_type=prediction).save_pretrained(folder / "scheduler")
    if vae:
        AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * 2,
            up_block_types=("UpDecoderBlock2D",) * 2,
            **small,
        ).save_pretrained(folder / "vae")
    return folder


def test_the_residual_falls_for_the_person_and_stays_for_the_rest(residual, decoder, faces, old):
    own = np.array([[face.person == SUBJECT] for face in faces])
    # Everyone's mean says nothing of anybody, and each embedding is off it by chance alone.
    blank = old.mean(axis=0) + np.random.default_rng(0).normal(size=128) / 100
    # An interval needs eight test photos.
    held_out = [replace(f, use=Use.HOLDOUT) if f in faces[12:15] else f for f in faces]
    unchanged, report = residual(decoder), residual(decoder, np.where(own, blank, old), held_out)
    share = unchanged.semantic_residual.figures["g_f"]
    assert (share.value, share.interval) == (pytest.approx(1, abs=1e-3), None)
    assert unchanged.semantic_residual.answer == "Yes." != report.semantic_residual.answer
    figures = report.semantic_residual.figures
    assert figures["control"].interval[0] > 0.6
    assert figures["g_f"].interval[0] < figures["g_f"].value < figures["g_f"].interval[1] < 0.8
    assert figures["paper_ratio"].value > 0.9
    assert opened(report.semantic_residual.faces["after"]).size == (600, 150)
    assert report.semantic_residual.faces["after"] != unchanged.semantic_residual.faces["after"]
    assert "faces" not in json.loads(report.model_dump_json())["semantic_residual"]
    assert (report.decoder_sha256, report.attacks[-1].status) == (decoder.sha256, "tested")


def test_no_share_is_given_of_a_gain_that_may_be_nothing(residual, decoder):
    found = residual(decoder, subject=UNREADABLE).semantic_residual
    assert ("g_f" in found.figures, "even before" in found.summary) == (False, True)


def test_retained_people_keep_their_residual(residual, pretrained, pool, faces):
    # The pool lacks these members' probes, which the other decoder has learnt.
    probes = {face.digest for face in faces if face.use is Use.HOLDOUT and face.person < "orl-11"}
    unseen = train_decoder(
        pretrained, [f for f in pool if f.digest not in probes], settings={"steps": 0}
    )
    retained = residual(unseen).semantic_residual.figures["g_r"]
    assert (retained.value, retained.sample) == (pytest.approx(1, abs=1e-3), 8)


def test_people_in_the_pool_are_no_strangers(residual, decoder, faces):
    found = residual(decoder, photos=faces[:-10]).semantic_residual
    assert (found.status, "and has 15" in found.summary) == ("not_run", True)


@pytest.mark.parametrize("options", [{}, {"vae": True, "prediction": "v_prediction"}])
def test_a_decoder_that_knows_nobody_shows_no_figure(residual, tmp_path, pretrained, old, options):
    decoder = load_decoder(supplied(tmp_path, **options))
    report = residual(decoder)
    found = report.semantic_residual
    assert (found.status, list(found.figures), found.faces) == ("control_failed", ["control"], {})
    assert (report.attacks[-1].status, "not on record" in report.notes[-1]) == ("not_tested", True)
    assert decoder.draw(old[:2], 3, pretrained.crop_shape, 0).shape == (2, 3, 150, 150, 3)


def test_bad_decoders_are_refused_by_cause(residual, decoder, tmp_path):
    with pytest.raises(InputError, match="512 numbers, and the model's have 128"):
        residual(load_decoder(supplied(tmp_path / "other", dimension=512)))
    (supplied(tmp_path / "nan") / "scheduler/scheduler_config.json").write_text('{"beta_end": NaN}')
    with pytest.raises(InputError, match="NaN"):
        load_decoder(tmp_path / "nan")
    weights = tmp_path / "other/unet/diffusion_pytorch_model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(InputError, match="truncated"):
        load_decoder(tmp_path / "other")
    weights.rename(weights.with_suffix(".bin"))
    with pytest.raises(InputError, match="safetensors does not exist"):
        load_decoder(tmp_path / "other")
    for content in (b"", decoder.content[:-9], safetensors.torch.save({"a": torch.ones(1)})):
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(InputError, match="not a decoder"):
            load_decoder(tmp_path / "file")


def test_the_pool_is_recorded_and_holds_no_probe_or_stranger(pretrained, faces):
    decoder = train_decoder(pretrained, faces, settings=SMALL | {"steps": 0})
    assert sorted(digest for theirs in decoder.pool.values() for digest in theirs) == sorted(
        face.digest for face in faces if face.use is Use.TRAIN
    )
    with pytest.raises(InputError, match="at least 10 people, and has 9"):
        train_decoder(pretrained, faces[:80] + faces[-200:])


def test_training_lowers_the_error_and_resumes_exactly(pretrained, pool, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    photos, path = pool[::2], tmp_path / "checkpoint"

    def trained(steps, **options):
        return train_decoder(pretrained, photos, settings=SMALL | {"steps": steps}, **options)

    def interrupt(stage, done):
        if stage.startswith("Training") and done > 0.1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(60, checkpoint=path, progress=interrupt)
    resumed = trained(60, checkpoint=path)
    assert (resumed.sha256, path.exists()) == (trained(60).sha256, False)
    crops = crops_of(pool[1::20])
    linear, full = (
        decoder.errors(crops, pretrained.embed(crops), 0).trace()
        for decoder in (trained(0), resumed)
    )
    assert full < linear


def test_the_linear_denoiser_is_the_gaussian_posterior():
    torch.manual_seed(0)
    identities, denoiser = torch.randn(200, 3), LinearDenoiser(3, 12)
    denoiser.fit(
        identities @ torch.randn(3, 12) + torch.randn(200, 12) @ torch.randn(12, 12), identities
    )
    axes, rest, noisy = denoiser.axes, denoiser.remaining_variance, torch.randn(1, 12)
    covariance = axes * (denoiser.variances - rest) @ axes.T + rest * torch.eye(12)
    offset = noisy - 0.6 * (denoiser.mean + identities[:1] @ denoiser.slopes)
    slow = 0.8 * offset @ torch.linalg.inv(0.36 * covariance + 0.64 * torch.eye(12))
    torch.testing.assert_close(denoiser(noisy, torch.tensor([[0.36]]), identities[:1])[0], slow)
