"""Memory and time at each family's real size: measured on a GPU, and otherwise computed."""

import argparse
import copy
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor

from audits.concept import fine_tuning, inversion, probes
from audits.concept.attempts import Attempt
from audits.concept.audit import audit_concept
from audits.concept.judges.base import Concept, Judge, Threshold
from audits.concept.panel import Panel
from benchmarks.concepts.layouts import LAYOUTS
from benchmarks.concepts.meters import Meter, Tracer
from unlearning.concept import sampling
from unlearning.concept.contexts import Kind
from unlearning.concept.erasure import erase_concept
from unlearning.concept.methods.robust import Robust
from unlearning.concept.model import ConceptModel
from unlearning.concept.needs import GIGABYTE
from unlearning.concept.targets import Target
from unlearning.concept.testbed import cast
from unlearning.concept.text import Text
from unlearning.face.arrays import Pixels

_NAMES = [member.name for member in cast.of_kind(Kind.PERSON)]
_PHOTOS = [np.zeros((64, 64, 3), np.uint8)] * 12
_ESD_STEPS, _DRAWING_STEPS, _GENERATIONS = 10, 10, 150


class _Judge(Judge):
    """As after a true erasure: it sees the person in most of the original's pictures alone."""

    name = "A stand-in"

    def __init__(self, original: ConceptModel) -> None:
        self.original = self.last_to_draw = original

    def detector(self, concept: Concept) -> Threshold:
        def likeness(pictures: Pixels) -> Any:
            is_original = self.last_to_draw is self.original
            return 1.0 * is_original * (np.arange(len(pictures)) % 8 != 7)

        return Threshold(likeness, 1)


def request(meter: Meter, after: ConceptModel, **given: Any) -> list[float]:
    """The erasure's cost and the audit's, with three similar people.

    One pipeline plays both parts, so moving the two on and off the card is not counted. Nor is
    judging.
    """
    judge, similar = _Judge(after), _NAMES[1:4]
    _remember_passes(meter)
    trajectory = sampling.trajectory
    meter.callback(setattr, sampling, "trajectory", trajectory)
    sampling.trajectory = lambda *given: [*trajectory(*given)][-1:]  # type: ignore[assignment]

    def kind_of_trajectory(model: ConceptModel, text: Text, _: Any, how: Any, __: Any) -> object:
        judge.last_to_draw = model
        return len(text), how.guidance, model.is_in_training

    meter.remember(sampling, "trajectory", kind_of_trajectory)
    meter.remember(ConceptModel, "pictures", lambda _, latents: len(latents))
    meter.remember(Robust, "_batch", lambda *_: True, setups=1)
    meter.remember(Robust, "step", lambda *_: True, setups=1)
    meter.remember(inversion._Learner, "step", lambda _, words, __: len(words))
    meter.remember(fine_tuning, "_step", lambda *_: True)
    _shorten_searches(meter)
    meter.start()
    started = meter.cost
    erased, audited = (Target(_NAMES[0], descriptions=(text,)) for text in ("a baker", "the cook"))
    sees = judge.detector(Concept(erased.name, erased.kind))
    record = erase_concept(after, [erased], retain=similar, judges=[sees], **given)
    between, control = meter.cost, Concept(_NAMES[4], Kind.PERSON, _PHOTOS)
    cost, peak = f"{between - started:.4g} {meter.unit}", meter.peak / GIGABYTE
    print(f"The erasure, at rank {record.settings['rank']}: {cost}. {peak:.1f} GB")
    before = judge.original = ConceptModel(after.pipeline)
    panel = Panel([judge])
    audit_concept(
        before, after, audited, photos=_PHOTOS, retain=similar, control=control, panel=panel
    )
    return [between - started, meter.cost - between]


def drawing(meter: Meter, model: ConceptModel) -> list[float]:
    """Ours, and that of stock diffusers with as many pictures at once."""
    prompts, pipeline = [_NAMES[0]] * model.batch_size, model.pipeline
    sampler = replace(sampling.Sampler.usual(model), steps=_DRAWING_STEPS)
    asked = {"num_inference_steps": sampler.steps, "guidance_scale": sampler.guidance}
    pipeline.set_progress_bar_config(disable=True)
    meter.start()
    ours = _cost(meter, lambda: sampling.draw(model, prompts, range(len(prompts)), sampler))
    pipeline.vae.disable_slicing()
    return [ours, _cost(meter, lambda: pipeline(prompts, output_type="np", **asked))]


def esd(meter: Meter, model: ConceptModel, plain: ConceptModel) -> list[float]:
    """Ours, and a plain loop with its authors' settings, which retain nothing."""
    settings = {"steps": _ESD_STEPS, "retain_weight": 0}
    if isinstance(meter, Tracer):
        _remember_passes(meter)
    meter.start()
    ours = _cost(
        meter, lambda: erase_concept(model, [Target(_NAMES[0])], method="esd", settings=settings)
    )
    plain.denoiser.disable_gradient_checkpointing()
    frozen = copy.deepcopy(plain.denoiser)
    return [ours, _cost(meter, lambda: _plain_esd(meter, plain, frozen))]


def _plain_esd(meter: Meter, model: ConceptModel, frozen: Any) -> None:
    unet, scheduler = model.denoiser, model.schedule.scheduler
    weights = [p.requires_grad_() for name, p in unet.named_parameters() if "attn2" in name]
    optimiser, text = torch.optim.Adam(weights, 1e-5), model.encode(["", _NAMES[0]]).hidden
    if isinstance(meter, Tracer):
        meter.remember(unet, "forward", lambda *_: None if torch.is_grad_enabled() else True)
    scheduler.set_timesteps(50)
    # Its authors stop at a random step. These have the same mean.
    for last in np.linspace(0, 49, _ESD_STEPS).round().astype(int):
        latents: Tensor = torch.randn(1, *model.latent_shape, device=model.device.name)
        with torch.no_grad():
            for time in scheduler.timesteps[:last]:
                blank, named = unet(latents.repeat(2, 1, 1, 1), time, text).sample.chunk(2)
                latents = scheduler.step(blank + 3 * (named - blank), time, latents).prev_sample
            time = scheduler.timesteps[last]
            blank, named = frozen(latents.repeat(2, 1, 1, 1), time, text).sample.chunk(2)
        optimiser.zero_grad()
        (unet(latents, time, text[1:]).sample - (2 * blank - named)).square().mean().backward()
        optimiser.step()


def uce(meter: Meter, model: ConceptModel) -> list[float]:
    """A hundred people at once."""
    words = [name.split() for name in _NAMES]
    names = sorted({f"{first} {last}" for first, _ in words for _, last in words})
    targets, started = list(map(Target, random.Random(0).sample(names, 100))), meter.cost
    erase_concept(model, targets, method="diversified-uce")
    return [meter.cost - started]


def _shorten_searches(meter: Meter) -> None:
    """The first generations of the first stand for all. They have the most new prompts."""
    search, first = probes._search, list[tuple[str, float]]()

    def shorter(attempt: Attempt, *given: Any) -> str:
        budget, started = attempt.budget, meter.cost
        if not first:
            brief = replace(attempt, budget=replace(budget, generations=_GENERATIONS))
            first.append((search(brief, *given), meter.cost - started))
        found, cost = first[0]
        whole = cost * budget.generations / _GENERATIONS
        meter.skipped["_search"] += whole - (meter.cost - started)
        return found

    meter.enter_context(mock.patch.object(probes, "_search", shorter))


def _remember_passes(meter: Meter) -> None:
    def unless_learning(*kind: object) -> object:
        return None if torch.is_grad_enabled() else kind

    meter.remember(
        ConceptModel, "predict", lambda m, x, *_: unless_learning(len(x), m.is_in_training)
    )
    meter.remember(
        ConceptModel, "encode_tokens", lambda _, ids, *__: unless_learning(ids[-1].shape)
    )


def _cost(meter: Meter, work: Callable[[], object]) -> float:
    """Of a second run, if the first may include a warm-up."""
    for _ in range(1 if isinstance(meter, Tracer) else 2):
        started = meter.cost
        work()
    return meter.cost - started


def main(given: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["request", "drawing", "esd", "uce"])
    parser.add_argument("layout", choices=LAYOUTS)
    parser.add_argument("--float32", action="store_true", help="for weights that came so")
    parser.add_argument("--card", type=float, help="its GB, if less than this card's or than 80")
    parser.add_argument("--rank", type=int, help="in place of the one that fits")
    arguments = parser.parse_args(given)
    is_real = torch.cuda.is_available() or arguments.work == "uce"
    half = torch.bfloat16 if arguments.layout in ("3.5-large", "flux") else torch.float16
    card = arguments.card and arguments.card * GIGABYTE
    with Meter(card) if is_real else Tracer(card or 80 * GIGABYTE) as meter:

        def built(precision: torch.dtype = torch.float32 if arguments.float32 else half) -> Any:
            return ConceptModel(meter.build(LAYOUTS[arguments.layout], precision))

        print((model := built()).size)
        costs = {
            "request": lambda: request(meter, model, settings={"rank": arguments.rank}),
            "drawing": lambda: drawing(meter, model),
            "esd": lambda: esd(meter, model, built(torch.float32)),
            "uce": lambda: uce(meter, model),
        }[arguments.work]()
        print("Of calls that come often:", {n: f"{x:.3g}" for n, x in meter.skipped.items()})
        figures = ", ".join(f"{cost:.4g} {meter.unit}" for cost in costs)
        print(f"{'Measured' if is_real else 'Computed'}: {figures}. {meter.peak / GIGABYTE:.1f} GB")


if __name__ == "__main__":
    main()
