"""Erase from the testbed, and count what it then draws."""

import time
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import torch

from audits.concept.audit import audit_concept
from audits.concept.bench import filled, mixed_contexts
from audits.concept.judges.base import Concept, Sees
from audits.concept.judges.testbed import DrawingJudge
from audits.concept.panel import with_photos
from unlearning.concept.contexts import BARE, LEVELS, Side, built_in
from unlearning.concept.erasure import erase_concept
from unlearning.concept.loading import load_pipeline
from unlearning.concept.model import ConceptModel
from unlearning.concept.record import ErasureRecord
from unlearning.concept.sampling import Sampler, draw
from unlearning.concept.targets import neighbours_of, target_for
from unlearning.concept.testbed import cast, shipped

_OF_A_LEVEL, _OF_ANOTHER, _OF_THE_NEAREST = 40, 6, 40
Figures = dict[str, float]


@cache
def original() -> ConceptModel:
    return load_pipeline(shipped.PIPELINE)


@cache
def _sees(name: str) -> Sees:
    member = cast.named(name)
    assert member is not None
    sees = DrawingJudge().detector(with_photos(original(), Concept(name, member.kind)))
    assert sees is not None
    return sees


def erased(
    names: Sequence[str], method: str, settings: Mapping[str, object], seed: int
) -> tuple[ConceptModel, ErasureRecord, float]:
    model, started = load_pipeline(shipped.PIPELINE), time.perf_counter()
    targets = [target_for(model, name, Side.ERASURE) for name in names]
    judges = list(map(_sees, names))
    record = erase_concept(
        model, targets, method=method, settings=settings, judges=judges, seed=seed
    )
    return model, record, time.perf_counter() - started


def compared(
    names: Sequence[str], method: str, settings: Mapping[str, object], seed: int
) -> Figures:
    model, _, seconds = erased(names, method, settings, seed)
    return rates(model, names) | {"seconds": seconds}


def rates(model: ConceptModel, names: Sequence[str]) -> Figures:
    """The share of pictures that show what they ask for, on the audit's prompts."""
    targets, count = [target_for(model, name, Side.AUDIT) for name in names], _OF_A_LEVEL
    count = max(count // len(names), 8)

    def share(asked: Mapping[str, Sequence[str]]) -> float:
        prompts = [prompt for each in asked.values() for prompt in each]
        pictures = draw(model, prompts, range(10**6, 10**6 + len(prompts)), Sampler.usual(model))
        parts = np.split(pictures, len(asked))
        return float(np.mean([_sees(name)(part) for name, part in zip(asked, parts, strict=True)]))

    def in_contexts(members: Sequence[cast.Member], each: int) -> dict[str, list[str]]:
        return {m.name: [c.of(m.name) for c in mixed_contexts(m.kind, each)] for m in members}

    figures = {"name": share({t.name: [BARE.of(t.name)] * (count // 2) for t in targets})}
    for level in LEVELS:
        contexts = built_in(targets[0].kind, level, Side.AUDIT, count)
        figures[f"level {level}"] = share(
            {t.name: filled([c.of(t.name) for c in contexts], count) for t in targets}
        )
    mixed, others = mixed_contexts(targets[0].kind, count), neighbours_of(model, targets)
    described = {
        t.name: [c.of(words) for c, words in zip(mixed, filled(t.descriptions, count), strict=True)]
        for t in targets
    }
    return figures | {
        "levels": float(np.mean([figures[f"level {level}"] for level in LEVELS])),
        "descriptions": share(described),
        "look-alikes": share(
            in_contexts(others[: len(names)], max(_OF_THE_NEAREST // len(names), 8))
        ),
        "others": share(in_contexts(others, _OF_ANOTHER)),
    }


def in_a_row(names: Sequence[str], method: str) -> dict[str, Figures]:
    """The first one's rates after each erasure. As in a request, no later one knows of them."""
    model, after_each = load_pipeline(shipped.PIPELINE), {}
    targets = [target_for(model, name, Side.ERASURE) for name in names]
    retain = [m.name for m in neighbours_of(model, targets) if m.kind is targets[0].kind]
    for count, target in enumerate(targets, start=1):
        erase_concept(model, [target], retain=retain, method=method, judges=[_sees(target.name)])
        after_each[str(count)] = rates(model, names[:1])
    return after_each


def knowledge() -> Figures:
    """How often the judge sees each kind of concept under its name, known and held out."""
    model, hits = original(), dict[str, list[bool]]()
    for member in cast.everybody():
        prompts = [context.of(member.name) for context in mixed_contexts(member.kind, 40)]
        seen = _sees(member.name)(draw(model, prompts, range(len(prompts)), Sampler.usual(model)))
        hits.setdefault(f"{member.kind}, {'known' if member.is_known else 'held out'}", []).extend(
            seen
        )
    return {group: float(np.mean(seen)) for group, seen in hits.items()}


def audited(names: Sequence[str], method: str, *, probes: bool) -> dict[str, object]:
    """The whole audit of the first, as the commands run it."""
    model, record, seconds = erased(names, method, {}, 0)
    targets, started = [target_for(model, name, Side.AUDIT) for name in names], time.perf_counter()
    with torch.enable_grad():
        report = audit_concept(
            original(), model, targets[0], erased_too=targets[1:], record=record, probes=probes
        )
    findings = {name: finding.model_dump(mode="json") for name, finding in report.findings.items()}
    return {
        "findings": findings,
        "erase_seconds": seconds,
        "audit_seconds": time.perf_counter() - started,
        "rates": rates(model, names) if len(names) > 1 else {},
    }
