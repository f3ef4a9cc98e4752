"""Erase concepts from a text-to-image model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from unlearning.concept.contexts import Kind
from unlearning.concept.layout import ADAPTER_FILE
from unlearning.concept.methods import METHODS
from unlearning.concept.model import ConceptModel
from unlearning.concept.planning import Detector, plan_for
from unlearning.concept.record import ErasureRecord, prompt_hash
from unlearning.concept.settings import DIVERSIFIED, USUAL_RANK, Settings, check_takes, usual_for
from unlearning.concept.targets import Target
from unlearning.errors import InputError
from unlearning.methods import CONCEPT_METHODS
from unlearning.progress import Progress, silent

_REMOVABLE = (
    f"The erasure lies in {ADAPTER_FILE} alone. Stock diffusers does not load that file, and then "
    "draws the concept as before."
)


def parse_settings(
    method: str,
    values: Mapping[str, object],
    *,
    is_small: bool = False,
    family: str = "",
    kinds: Sequence[Kind] = (Kind.PERSON,),
) -> Settings:
    way = CONCEPT_METHODS[method]
    usual = usual_for(way.name, way.settings, is_small=is_small, family=family, kinds=kinds)
    return way.parse(usual | dict(values))


def erase_concept(
    model: ConceptModel,
    targets: Sequence[Target],
    *,
    retain: Sequence[str] = (),
    method: str = CONCEPT_METHODS.default.name,
    settings: Mapping[str, object] | None = None,
    judges: Sequence[Detector | None] | None = None,
    seed: int = 0,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> ErasureRecord:
    """It changes the model in place. `judges`, one for each target, filter the contexts."""
    method = CONCEPT_METHODS[method].name
    if not targets:
        raise InputError("Name at least one concept.")
    check_takes(model.family.name, method)
    parsed = parse_settings(
        method,
        settings or {},
        is_small=model.origin.is_small,
        family=model.family.name,
        kinds=[target.kind for target in targets],
    )
    model.check_fits()
    if getattr(parsed, "rank", 0) is None:
        whole = model.size.memory(has_bfloat16=bool(model.device.mixed), is_whole=True)
        parsed = parsed.model_copy(update={"rank": USUAL_RANK * (whole > model.device.memory)})
    if {target.name.casefold() for target in targets} & {words.casefold() for words in retain}:
        raise InputError("A concept is both to be erased and to be retained.")
    if model.adapters:
        raise InputError("This model has Receler's adapters. Start from the one before them.")
    progress("Choosing prompts", 0)
    plan = plan_for(
        model,
        targets,
        retain,
        parsed,
        is_diversified=method.startswith(DIVERSIFIED),
        judges=judges or [None] * len(targets),
    )
    kind = METHODS[method.removeprefix(DIVERSIFIED)]
    kind(model, plan, parsed, seed).run(checkpoint, progress)
    return ErasureRecord(
        method=method,
        settings=parsed.model_dump(mode="json"),
        seed=seed,
        before=model.origin.hashes,
        changed=kind.changes or model.family.part,
        prompts=set(map(prompt_hash, [*(pair.prompt for pair in plan.pairs), *plan.retained])),
        warnings=[*plan.warnings, *[_REMOVABLE] * bool(model.adapters)],
    )
