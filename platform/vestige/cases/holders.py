"""The weights, here and elsewhere, that may hold a request's person, as the record now stands."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial

from vestige.cases.models import Case
from vestige.provenance.queries import record_of
from vestige.provenance.record import Membership, Status
from vestige.registry.models import Deployment, ModelVersion, RegisteredModel
from vestige.training_sets.checkpoints import CheckpointFolder


class Copies:
    """All weights on record. It is read once, and answers for any of these requests."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self.record = record_of(*(case.pseudonym for case in cases))
        self.models = list(RegisteredModel.objects.order_by("name"))
        self.is_stored: Callable[[ModelVersion], bool] = cache(lambda v: v.path.exists())

    @cached_property
    def versions(self) -> list[ModelVersion]:
        return list(ModelVersion.objects.select_related("model"))

    @cached_property
    def folders(self) -> list[CheckpointFolder]:
        return CheckpointFolder.all()

    @cached_property
    def deployments(self) -> list[Deployment]:
        running = Deployment.objects.filter(retired_at=None).select_related("version__model")
        return list(running.order_by("name"))


class Holders:
    def __init__(self, case: Case, copies: Copies | None = None) -> None:
        self._copies, plan = copies or Copies([case]), case.plan
        self.record = self._copies.record
        self.membership: Callable[[str], Membership] = cache(
            partial(self.record.membership, pseudonym=case.pseudonym, erased_at=case.closed_at)
        )
        self.models = [
            model
            for model in self._copies.models
            if plan.concerns(model) and (model.is_generator or not plan.model_exemption)
        ]
        """Those that the request speaks for, but for the recognisers that an exception keeps."""

    def may_hold(self, weights: str) -> bool:
        return self.membership(weights).may_hold

    def kept_of(self, model: RegisteredModel) -> Iterator[Membership]:
        """Of all its weights that are in use or kept, here or elsewhere. The live ones first."""
        versions = [version for version in self._copies.versions if version.model == model]
        yield from (
            self.membership(v.sha256) for v in versions if v.state == ModelVersion.State.LIVE
        )
        yield from map(self.membership, self.elsewhere(model))
        # Looking for a file is slow in a bucket, and most people were in no version at all.
        theirs = (v for v in versions if self.membership(v.sha256).status is not Status.NOT_TRAINED)
        yield from (self.membership(v.sha256) for v in theirs if self._copies.is_stored(v))
        if model.base_sha256 and (base := self.membership(model.base_sha256)).is_only_adjusted:
            yield base

    def elsewhere(self, model: RegisteredModel) -> Iterator[str]:
        """Its weights that deployments run or have fetched, or that lie among checkpoints."""
        for deployment in self._copies.deployments:
            if deployment.version.model == model:
                yield from (deployment.sha256, *deployment.fetched)
        for folder in self._copies.folders:
            if folder.details.model_id == model.id:
                yield from folder.known_weights(self.record)

    @cached_property
    def versions(self) -> list[ModelVersion]:
        """Whether or not their files are still there."""
        versions = (each for each in self._copies.versions if each.model in self.models)
        return [version for version in versions if self.may_hold(version.sha256)]

    @cached_property
    def bases(self) -> list[RegisteredModel]:
        return [m for m in self.models if m.base_sha256 and self.may_hold(m.base_sha256)]

    @cached_property
    def deployments(self) -> list[Deployment]:
        running = (d for d in self._copies.deployments if d.version.model in self.models)
        copies = ((each, [each.sha256, *each.fetched]) for each in running)
        return [each for each, files in copies if any(map(self.may_hold, files))]

    @cached_property
    def folders(self) -> list[CheckpointFolder]:
        """By their last census. Weights that nobody has placed are left to the folder's task."""
        models = {model.id for model in self.models}
        theirs = (each for each in self._copies.folders if each.details.model_id in models)
        return [each for each in theirs if any(map(self.may_hold, each.known_weights(self.record)))]

    @property
    def kept_here(self) -> list[str]:
        """A live version counts even if a restore has left us without its file."""
        is_stored = self._copies.is_stored
        kept = (v for v in self.versions if v.state == ModelVersion.State.LIVE or is_stored(v))
        return [*map(str, kept), *(f"the base of {model}" for model in self.bases)]

    @property
    def in_use(self) -> list[str]:
        return [*self.kept_here, *map(str, self.deployments), *map(str, self.folders)]

    @property
    def hashes(self) -> list[str]:
        return [
            *(h for v in self.versions for h in v.files.values()),
            *(m.base_sha256 for m in self.bases),
        ]
