"""The weights, here and elsewhere, that may hold a request's person, as the record now stands."""

from functools import cached_property

from vestige.cases.models import Case
from vestige.provenance.queries import record_of
from vestige.provenance.record import Standing
from vestige.registry.models import Deployment, ModelVersion, RegisteredModel


class Holders:
    def __init__(self, case: Case) -> None:
        self._case, self.record = case, record_of(case.pseudonym)
        plan = case.plan
        self.models = [
            model
            for model in RegisteredModel.objects.order_by("name")
            if plan.concerns(model) and (model.is_generator or not plan.model_exemption)
        ]
        """Those that the request speaks for, but for the recognisers that an exception keeps."""

    def standing(self, weights: str) -> Standing:
        return self.record.standing(weights, self._case.pseudonym, erased_at=self._case.closed_at)

    def may_hold(self, weights: str) -> bool:
        return self.standing(weights).may_hold

    @cached_property
    def versions(self) -> list[ModelVersion]:
        """Whether or not their files are still there."""
        versions = ModelVersion.objects.filter(model__in=self.models).select_related("model")
        return [version for version in versions if self.may_hold(version.sha256)]

    @cached_property
    def bases(self) -> list[RegisteredModel]:
        return [m for m in self.models if m.base_sha256 and self.may_hold(m.base_sha256)]

    @cached_property
    def deployments(self) -> list[Deployment]:
        running = Deployment.objects.filter(version__model__in=self.models, retired_at=None)
        copies = ((each, [each.sha256, *each.fetched]) for each in running.order_by("name"))
        return [each for each, files in copies if any(map(self.may_hold, files))]

    @property
    def kept_here(self) -> list[str]:
        """A live version counts even if a restore has left us without its file."""
        kept = (v for v in self.versions if v.state == ModelVersion.State.LIVE or v.path.exists())
        return [*map(str, kept), *(f"the base of {model}" for model in self.bases)]

    @property
    def in_use(self) -> list[str]:
        return [*self.kept_here, *map(str, self.deployments)]

    @property
    def hashes(self) -> list[str]:
        return [*(v.sha256 for v in self.versions), *(m.base_sha256 for m in self.bases)]
