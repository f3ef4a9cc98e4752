"""What the admission of a freshly trained version has in common, for every kind of model."""

from collections.abc import Mapping

from vestige.accounts.models import User
from vestige.core.errors import ConflictError
from vestige.intake.training_lists import HandedList, Matching
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.provenance.record import Making
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.workflow import provenance
from vestige.workflow.registry import releases, versions


def check_is_fresh(weights: str, handed: HandedList) -> None:
    if known := ModelVersion.objects.filter(sha256=weights).first():
        raise ConflictError(f"This file is {known}, and not a freshly trained model.")
    Matching(handed).check_trainable()


def begin(
    model: RegisteredModel, weights: str, handed: HandedList, began_from: str, actor: User | None
) -> Entry:
    """In a transaction. Enter its training next, and then `make_live`."""
    registry.lock(model)
    check_is_fresh(weights, handed)
    versions.check_undisturbed(model)
    return ledger.append(
        Action.MODEL_ADMITTED, actor=actor, sha256=weights, base=began_from or None
    )


def enter_start(entry: Entry, weights: str, began_from: str) -> None:
    provenance.add_descent(entry, weights, Making.TRAINING, began_from)
    if not began_from:
        provenance.add_descent(entry, weights, Making.SCRATCH)


def make_live(
    model: RegisteredModel,
    content: bytes | registry.Written,
    handed: HandedList,
    began_from: str,
    run_as: Mapping[str, object],
) -> ModelVersion:
    parent = model.versions.filter(sha256=began_from).last()
    origin = ModelVersion.Origin.TRAINING
    version = registry.add_version(model, content, origin, parent, handed.source)
    versions.switch_to(version, run_as)
    releases.offer(model)
    return version
