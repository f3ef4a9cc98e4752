"""Our decoder's network: a U-Net that attends to the identity, as in IDiff-Face (Boutros et al.).

IDiff-Face trains for days on a GPU. To be of use after minutes, the U-Net here only corrects
the best linear denoiser, which is fitted in closed form.
"""

import torch
from diffusers.models.unets.unet_2d_condition import UNet2DConditionModel
from diffusers.schedulers.scheduling_ddim import DDIMScheduler
from torch import Tensor, nn
from torch.nn import functional

from audits.face.decoder.settings import DecoderSettings

_COMPONENTS = 384
_TOKENS = 4
_RIDGE = 0.05
_LEAST_VARIANCE = 1e-4


def new_scheduler() -> DDIMScheduler:
    scheduler: DDIMScheduler = DDIMScheduler(beta_start=1e-4, beta_end=0.02, clip_sample=False)
    return scheduler


class LinearDenoiser(nn.Module):
    """Exact if a face were Gaussian about a mean that is linear in its embedding."""

    mean: Tensor
    slopes: Tensor
    axes: Tensor
    variances: Tensor
    remaining_variance: Tensor

    def __init__(self, dimension: int, pixels: int) -> None:
        super().__init__()
        components = min(_COMPONENTS, pixels // 2)
        self.register_buffer("mean", torch.zeros(pixels))
        self.register_buffer("slopes", torch.zeros(dimension, pixels))
        self.register_buffer("axes", torch.zeros(pixels, components))
        self.register_buffer("variances", torch.ones(components))
        self.register_buffer("remaining_variance", torch.ones(()))

    def fit(self, faces: Tensor, identities: Tensor) -> None:
        """`faces` is [photos, pixels]."""
        self.mean.copy_(faces.mean(dim=0))
        gram = identities.T @ identities
        penalty = (1 + _RIDGE * gram.diag().mean()) * torch.eye(len(gram))
        self.slopes.copy_(torch.linalg.solve(gram + penalty, identities.T @ (faces - self.mean)))
        residuals = faces - self.mean - identities @ self.slopes
        # Few photos show few directions, and the rest must keep some variance.
        rank = min(len(self.variances), len(faces) // 4)
        _, lengths, axes = torch.svd_lowrank(residuals, q=rank, niter=4)
        variances = lengths.square() / len(faces)
        left = (residuals.square().sum() / len(faces) - variances.sum()) / (len(self.mean) - rank)
        self.remaining_variance.copy_(left.clamp(min=_LEAST_VARIANCE))
        self.variances.fill_(self.remaining_variance)
        self.variances[:rank] = variances.clamp(min=self.remaining_variance)
        self.axes[:, :rank] = axes

    def forward(self, noisy: Tensor, signal: Tensor, identities: Tensor) -> tuple[Tensor, Tensor]:
        """The expected noise, and its typical error. `signal` is the schedule's alpha bar."""
        along, across = (signal * v + 1 - signal for v in (self.variances, self.remaining_variance))
        offset = noisy - signal.sqrt() * (self.mean + identities @ self.slopes)
        whitened = offset / across + (offset @ self.axes * (1 / along - 1 / across)) @ self.axes.T
        others = len(self.mean) - len(self.variances)
        explained = (1 - signal) * ((1 / along).sum(dim=1, keepdim=True) + others / across)
        return (1 - signal).sqrt() * whitened, (1 - explained / len(self.mean)).clamp(1e-8).sqrt()


class Denoiser(nn.Module):
    """Works on grey faces whose patches are folded into channels."""

    centre: Tensor
    signal: Tensor

    def __init__(self, dimension: int, settings: DecoderSettings) -> None:
        super().__init__()
        channels, width, deeper = settings.patch**2, settings.width, settings.levels - 1
        self.register_buffer("centre", torch.zeros(dimension))
        self.register_buffer("signal", new_scheduler().alphas_cumprod, persistent=False)
        self.linear = LinearDenoiser(dimension, settings.side**2)
        self.projection = nn.Linear(dimension, _TOKENS * 2 * width)
        self.dropout = nn.Dropout(settings.condition_dropout)
        self.unet = UNet2DConditionModel(
            in_channels=2 * channels,
            out_channels=channels,
            block_out_channels=(width, *[2 * width] * deeper),
            down_block_types=("DownBlock2D",) * deeper + ("CrossAttnDownBlock2D",),
            up_block_types=("CrossAttnUpBlock2D",) + ("UpBlock2D",) * deeper,
            mid_block_type=None,
            layers_per_block=1,
            norm_num_groups=8,
            cross_attention_dim=2 * width,
            attention_head_dim=2,
            use_linear_projection=True,
            conv_in_kernel=1,
        )
        # At first the U-Net changes nothing.
        for weight in self.unet.conv_out.parameters():
            nn.init.zeros_(weight)

    def identities(self, embeddings: Tensor) -> Tensor:
        return functional.normalize(embeddings - self.centre, dim=1)

    def forward(
        self, noisy: Tensor, timesteps: Tensor, embeddings: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The predicted noise, and the typical error of its linear part."""
        identities, signal = self.identities(embeddings), self.signal[timesteps, None]
        # Half precision would swamp the small difference from which the face is recovered.
        with torch.autocast(noisy.device.type, enabled=False):
            noise, error = self.linear(noisy.flatten(1), signal, identities)
            face = (noisy.flatten(1) - (1 - signal).sqrt() * noise) / signal.sqrt()
        tokens = self.dropout(self.projection(identities * identities.shape[1] ** 0.5))
        inputs = torch.cat([face.view_as(noisy), noise.view_as(noisy)], dim=1)
        correction = self.unet(inputs, timesteps, tokens.unflatten(1, (_TOKENS, -1))).sample
        error = error[..., None, None]
        return noise.view_as(noisy) + error * correction, error
