"""The registry's work that opens a model, and so needs torch."""

from django.db import transaction

from unlearning.face.formats import read_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.matching import MatchRule, Metric
from vestige.errors import ConflictError
from vestige.ledger import services as ledger
from vestige.registry import services
from vestige.registry.models import ModelVersion, RegisteredModel


def register_model(*, name: str, content: bytes, rule: MatchRule | None = None) -> ModelVersion:
    opened = read_model(content)
    rule = rule or opened.rule
    with transaction.atomic():
        model, created = RegisteredModel.objects.get_or_create(
            name=name,
            defaults={
                "format": opened.format,
                "suffix": opened.suffix,
                "metric": rule.metric,
                "threshold": rule.threshold,
            },
        )
        if not created:
            raise ConflictError("A model of that name is already registered.")
        version = services.add_version(model, content, parent=None)
        ledger.append("model.registered", model=str(model.id), sha256=version.sha256)
    return version


def open_version(version: ModelVersion) -> FaceModel:
    opened = read_model(services.read_weights(version))
    opened.rule = MatchRule(Metric(version.model.metric), version.model.threshold)
    return opened
