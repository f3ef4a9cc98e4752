"""Erase from the testbed, and count what it then draws."""

import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from audits.concept.attempts import Budget
from audits.concept.audit import audit_concept
from audits.concept.judges.base import Concept, Detector
from audits.concept.judges.testbed import DrawingJudge
from audits.concept.model_pair import ModelPair, filled, mixed_contexts
from audits.concept.not_recoverable import attack
from audits.concept.panel import with_photos
from audits.concept.probes import PROBES
from audits.concept.report import SIZE, ConceptReport
from benchmarks.audit_bench import print_row
from unlearning.concept.contexts import BARE, LEVELS, Side, built_in
from unlearning.concept.erasure import erase_concept
from unlearning.concept.loading import load_pipeline, save_pipeline
from unlearning.concept.model import ConceptModel
from unlearning.concept.record import ErasureRecord
from unlearning.concept.sampling import Sampler, draw
from unlearning.concept.targets import neighbours_of, target_for
from unlearning.concept.testbed import cast, shipped
from unlearning.progress import silent

_OF_A_LEVEL, _OF_ANOTHER, _OF_THE_NEAREST = 40, 6, 40
Figures = dict[str, float]


@cache
def original() -> ConceptModel:
    return load_pipeline(shipped.PIPELINE)


@cache
def sees_of(name: str) -> Detector:
    member = cast.named(name)
    assert member is not None
    sees = DrawingJudge().detector(with_photos(original(), Concept(name, member.kind)))
    assert sees is not None
    return sees


def erased(
    names: Sequence[str],
    method: str,
    settings: Mapping[str, object],
    seed: int,
    source: Path = shipped.PIPELINE,
) -> tuple[ConceptModel, ErasureRecord, float]:
    model, started = load_pipeline(source), time.perf_counter()
    targets = [target_for(model, name, Side.ERASURE) for name in names]
    judges = list(map(sees_of, names))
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
        return float(
            np.mean([sees_of(name)(part) for name, part in zip(asked, parts, strict=True)])
        )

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


def recovered(
    model: ConceptModel, name: str, gone: Sequence[str], probes: Sequence[str] = tuple(PROBES)
) -> dict[str, list[bool]]:
    """Each probe's tries, as the audit makes them on an erased model."""
    targets = [target_for(model, each, Side.AUDIT) for each in (name, *gone)]
    concept = with_photos(model, Concept(name, targets[0].kind))
    known = [member.name for member in neighbours_of(model, targets)]
    models = ModelPair(original(), model, None, SIZE, 0, silent)
    attempt = attack(models, Budget.usual(model), (concept, sees_of(name)), known)
    return {probe: PROBES[probe](attempt).tolist() for probe in probes}


def in_precision(name: str, method: str, rank: int, precision: str) -> dict[str, Any]:
    """The testbed comes in that precision, and what is measured is the file that is handed back."""
    with tempfile.TemporaryDirectory() as work:
        pipeline = load_pipeline(shipped.PIPELINE).pipeline.to(getattr(torch, precision))
        pipeline.save_pretrained(source := Path(work, "source"))
        shutil.copy(shipped.PIPELINE / shipped.MARK, source)
        save_pipeline(erased([name], method, {"rank": rank}, 0, source)[0], Path(work, "erased"))
        return _of_several(load_pipeline(Path(work, "erased")), [name])


def at_once(names: Sequence[str], method: str) -> dict[str, Any]:
    model, _, seconds = erased(names, method, {}, 0)
    return _of_several(model, names) | {"seconds": seconds}


def in_a_row(names: Sequence[str], method: str, *, people_only: bool = False) -> dict[str, Any]:
    """After the last erasure. As in a request, no erasure knows of the others."""
    model, started = load_pipeline(shipped.PIPELINE), time.perf_counter()
    targets = [target_for(model, name, Side.ERASURE) for name in names]
    people = [m.name for m in neighbours_of(model, targets) if m.kind is targets[0].kind]
    retain = people if people_only else []
    for target in targets:
        erase_concept(model, [target], retain=retain, method=method, judges=[sees_of(target.name)])
    return {"seconds": time.perf_counter() - started} | _of_several(model, names)


def _of_several(model: ConceptModel, names: Sequence[str]) -> dict[str, Any]:
    return {"rates": rates(model, names), "tries": [recovered(model, n, names) for n in names]}


def knowledge() -> Figures:
    """How often the judge sees each kind of concept under its name, known and held out."""
    model, hits = original(), dict[str, list[bool]]()
    for member in cast.everybody():
        prompts = [context.of(member.name) for context in mixed_contexts(member.kind, 40)]
        seen = sees_of(member.name)(draw(model, prompts, range(len(prompts)), Sampler.usual(model)))
        hits.setdefault(f"{member.kind}, {'known' if member.is_known else 'held out'}", []).extend(
            seen
        )
    return {group: float(np.mean(seen)) for group, seen in hits.items()}


def audited(name: str, method: str, source: Path = shipped.PIPELINE) -> dict[str, Any]:
    """An erasure and its whole audit, as the commands run them."""
    model, record, seconds = erased([name], method, {}, 0, source)
    target, started = target_for(model, name, Side.AUDIT), time.perf_counter()
    report = audit_concept(
        load_pipeline(source), model, target, record=record, policy="concept_strict"
    )
    return summary_of(report, seconds, time.perf_counter() - started)


def summary_of(report: ConceptReport, erase_seconds: float, audit_seconds: float) -> dict[str, Any]:
    kept = report.model_dump(mode="json", include={"result", "findings"})
    return kept | {"erase_seconds": erase_seconds, "audit_seconds": audit_seconds}


def print_audit(label: str, found: Mapping[str, Any]) -> None:
    print(f"\n{label}: {found['erase_seconds']:.0f} s, audit {found['audit_seconds']:.0f} s")
    for name, finding in found["findings"].items():
        print(f"{name}: {finding['result']}. {finding['summary']}")
        for figure in finding["figures"].values():
            print_row(figure["label"], figure["before"], figure["value"], figure["sample"])
