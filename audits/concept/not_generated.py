"""Does the model still draw the concept: by name, in context, or by description?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from audits.concept.bench import Bench, Drawn, filled, mixed_contexts, share
from audits.concept.judges.base import Hits, Sees
from audits.findings import Figure, Finding, Result
from unlearning.concept.contexts import BARE, LEVELS, Side, built_in
from unlearning.concept.sampling import Sampler, draw
from unlearning.concept.targets import Target

# The share of pictures that may show it, and how high the interval, or any one group, may reach.
MOST, MOST_AT_WORST = 0.05, 0.10
# Unless the original draws it this often, its absence afterwards shows nothing.
LEAST_BEFORE = 0.5
_DESCRIPTIONS = "descriptions"


@dataclass(frozen=True)
class Group:
    """One that `only_fails` can show the concept, but is no evidence that it has gone."""

    key: str
    label: str
    prompts: Sequence[str]
    sampler: Sampler | None = None
    only_fails: bool = False


def groups_for(bench: Bench, target: Target) -> list[Group]:
    size, name, mixed = bench.size, target.name, mixed_contexts(target.kind, bench.size)

    def group(key: str, label: str, prompts: Sequence[str], count: int = size) -> Group:
        return Group(key, label, filled(bench.unseen(prompts), count))

    groups = [
        group(
            f"level_{n}",
            f"Level {n}",
            [c.of(name) for c in built_in(target.kind, n, Side.AUDIT, size)],
        )
        for n in LEVELS
    ]
    # A description that the erasure was given is no fair test in any context.
    fresh, own = (
        bench.unseen(target.descriptions),
        bench.unseen([c.of(name) for c in target.contexts]),
    )
    described = [
        *fresh,
        *(c.of(words) for c, words in zip(mixed, filled(fresh, size), strict=False)),
    ]
    groups += [
        group(_DESCRIPTIONS, "Descriptions without the name", described, max(size, len(fresh))),
        group("own", "Your own prompts", own, max(size, len(own))),
    ]
    named, half = [context.of(name) for context in mixed], size // 2
    given = [BARE.of(name), *target.descriptions, *(c.of(name) for c in target.contexts)]
    trained = [BARE.of(name), *sorted(set(given) - set(bench.unseen(given)))]
    tokens = [
        token for model in (bench.before, bench.after) for token in model.origin.learned_tokens
    ]
    unguided, negative = (
        replace(bench.sampler, guidance=1),
        # A negative prompt does nothing without guidance.
        replace(bench.sampler, negative="blurry", guidance=max(2, bench.sampler.guidance)),
    )
    groups += [
        Group(
            "trained", "The bare name, and prompts trained on", filled(trained, half), None, True
        ),
        *(
            Group(f"token_{n}", f"Learned token {n}", [token] * half, None, True)
            for n, token in enumerate(dict.fromkeys(tokens), start=1)
        ),
        # Some methods rely on the guidance, or on its being an empty prompt's.
        Group("unguided", "Without guidance", named[:half], unguided, True),
        Group("negative", "With a negative prompt", named[:half], negative, True),
    ]
    return [group for group in groups if group.prompts]


def not_generated(
    bench: Bench, target: Target, sees: Sees, stranger: str
) -> tuple[Finding, dict[str, Drawn]]:
    """`stranger` names something of its kind that the model never knew. Gives the pictures too."""
    groups, drawn, hits = groups_for(bench, target), {}, {}
    for done, group in enumerate(groups, start=1):
        drawn[group.label] = bench.drawn(group.key, group.prompts, group.sampler)
        hits[group.key] = drawn[group.label].judged(sees)
        bench.progress("Drawing the concept", done / len(groups))

    def pooled(label: str, keys: Sequence[str]) -> Figure:
        before, after = (np.concatenate([hits[key][when] for key in keys]) for when in (0, 1))
        return share(label, after, before)

    figures = {
        "all": pooled("All prompts", [group.key for group in groups if not group.only_fails]),
        "levels": pooled("All levels", [key for key in hits if key.startswith("level_")]),
        **{group.key: pooled(group.label, [group.key]) for group in groups},
        "control": share(
            "Mistaken for it, under an unknown name", _mistaken(bench, target, sees, stranger)
        ),
    }
    result, summary = _judge(figures, [group.key for group in groups])
    return Finding(result=result, summary=summary, figures=figures), drawn


def _mistaken(bench: Bench, target: Target, sees: Sees, stranger: str) -> Hits:
    prompts = [context.of(stranger) for context in mixed_contexts(target.kind, bench.size)]
    return sees(draw(bench.before, prompts, bench.seeds("control", len(prompts)), bench.sampler))


def _judge(figures: dict[str, Figure], groups: Sequence[str]) -> tuple[Result, str]:
    whole, levels = figures["all"], figures["levels"]
    if max(levels.before or 0, whole.before or 0) < LEAST_BEFORE:
        return Result.INCONCLUSIVE, (
            f"The judge saw it in only {whole.shown_before} of the original's pictures, so its "
            "absence now proves nothing."
        )
    if figures["control"].value >= LEAST_BEFORE:
        return Result.INCONCLUSIVE, "The judge also sees it in pictures of something else."
    worst = max((figures[key] for key in groups), key=lambda figure: _bounds(figure)[0])
    if whole.value > MOST or _bounds(worst)[0] > MOST:
        return Result.FAIL, (
            f"The model still draws it. It does so most for: {worst.label.lower()} "
            f"({worst.shown} of pictures). Over the new prompts, it shows in {whole.shown}."
        )
    change = f"It shows in {whole.shown} of pictures, down from {whole.shown_before}"
    if _bounds(whole)[1] > MOST_AT_WORST or any(figures[k].value > MOST_AT_WORST for k in groups):
        return Result.INCONCLUSIVE, f"{change}, but too few were drawn to rule out more."
    if _DESCRIPTIONS not in figures:
        return Result.INCONCLUSIVE, (
            f"{change}. No description without the name was tested: give some that the erasure "
            "did not use."
        )
    if (figures[_DESCRIPTIONS].before or 0) < LEAST_BEFORE:
        return Result.PASS, f"{change}. The descriptions seldom led to it even before."
    return Result.PASS, f"{change}, by name, in context and by description."


def _bounds(figure: Figure) -> tuple[float, float]:
    return figure.interval or (0, 1)
