"""Convert a recogniser to shards, or bring its shards up to date. The workers' part is apart."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from django.db import transaction

from audits.findings import Figure
from audits.minimums import MIN_OTHER_PEOPLE, MIN_PROBES_OF_OTHERS, has_more_false_matches
from unlearning.face.shards.index import ShardRecipe, recipe_for
from vestige.accounts.models import Duty, User
from vestige.core.errors import ConflictError, InputError
from vestige.gallery import vectors
from vestige.jobs.models import Job, Jobs
from vestige.jobs.queue import enqueue
from vestige.kinds.training_data import Bars, TrainingData, sets_of
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.registry import services as registry
from vestige.registry import shards
from vestige.registry.models import Conversion, RegisteredModel
from vestige.registry.shards import Sharding
from vestige.workflow.registry import versions

MOST_TRIALS = 5
_USUAL_COUNTS, _PEOPLE_TO_A_SHARD = (4, 16, 64, 256), 4
# Of accuracy. Models that are trained alike with different seeds differ by about this much.
_NOISE = 0.005


@dataclass(frozen=True)
class Review:
    """A conversion as it stands. `error` is why it has stopped, if it has."""

    trials: Sequence[Sharding]
    jobs_left: int
    error: str

    @classmethod
    def of(cls, conversion: Conversion) -> "Review":
        trials, jobs = Sharding.trials_of(conversion), jobs_of(conversion)
        left, failed = jobs.filter(state__in=Job.ACTIVE).count(), jobs.exclude(error="").last()
        is_stuck = not (left or all(trial.merged for trial in trials))
        is_last = failed == jobs.last()
        return cls(trials, left, failed.error if failed and (is_stuck or is_last) else "")

    @property
    def is_ready(self) -> bool:
        return not self.jobs_left and all(trial.merged for trial in self.trials)

    @property
    def advice(self) -> str:
        if self.advised:
            return f"Of those tried, {self.advised} is the largest number that costs no accuracy."
        if not all(trial.figures for trial in self.trials):
            return (
                f"Nothing is advised. Measuring needs {MIN_PROBES_OF_OTHERS} held-back or "
                f"reference photos of {MIN_OTHER_PEOPLE} enrolled people."
            )
        return "Each number of shards that was tried costs accuracy. Try fewer, or other settings."

    @property
    def advised(self) -> int | None:
        """The largest number of shards that costs no accuracy."""
        free = (t.recipe.shards for t in self.trials if t.figures and not costs_accuracy(t.figures))
        return max(free, default=None)


def costs_accuracy(figures: Mapping[str, Figure]) -> bool:
    accuracy, mistaken = figures["accuracy"], figures["false_matches"]
    is_lower = (accuracy.before or 0) - accuracy.value > _NOISE
    return is_lower or has_more_false_matches(mistaken.before or 0, mistaken.value)


def jobs_of(conversion: Conversion) -> Jobs:
    return Job.objects.filter(settings__conversion=str(conversion.id))


def locked(model: RegisteredModel) -> Conversion:
    registry.lock(model)
    if (conversion := Conversion.objects.filter(model=model).first()) is None:
        raise ConflictError(f"{model} is not being trained in shards.")
    return conversion


def start(
    *,
    actor: User | None,
    model: RegisteredModel,
    counts: Collection[int] = (),
    settings: Mapping[str, object] | None = None,
) -> Job:
    """It trains the model once for each number of shards. Nothing goes live.

    With neither `counts` nor `settings`, it goes on with a conversion, or with the live version's
    recipe. Shards that are there already, and whose photos have not changed, are used again.
    """
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    _check_convertible(model)
    recipes = _recipes(model, sorted(set(counts)), settings or {})
    with transaction.atomic():
        registry.lock(model)
        old = Conversion.objects.filter(model=model).first()
        if old and jobs_of(old).filter(state__in=Job.ACTIVE).exists():
            raise ConflictError(f"{model} is being trained in shards. Wait, or discard that.")
        made = {learning(t.recipe): t.shards for t in (Sharding.trials_of(old) if old else ())}
        Conversion.objects.filter(model=model).delete()
        conversion = Conversion.objects.create(model=model)
        trials = [Sharding(recipe=r, shards=made.get(learning(r), {})) for r in recipes]
        shards.set_trials(conversion, trials)
        ledger.append(Action.CONVERSION_STARTED, actor=actor, model=str(model.id))
        return go_on(conversion, actor, is_first=True)


def learning(recipe: ShardRecipe) -> ShardRecipe:
    """All of it that a single shard depends on."""
    return recipe.with_scale(1, is_chosen=False)


def go_on(conversion: Conversion, actor: User | None = None, *, is_first: bool = False) -> Job:
    given = {"conversion": str(conversion.id), "is_first": is_first}
    return enqueue(Job.Kind.CONVERT, model=conversion.model, settings=given, actor=actor)


def _check_convertible(model: RegisteredModel) -> None:
    if model.obstacle:
        raise ConflictError(f"{model} cannot be changed, because {model.obstacle}")
    if not model.base_sha256:
        raise ConflictError(
            f"Shards are fine-tuned from a base model, and {model} has none. A model that was "
            "trained from scratch on real people cannot have them."
        )
    if not (sets_of(model) or model.has_no_training_set):
        raise ConflictError(
            f"Register the training set of {model} first, or declare that all its training photos "
            "are stored here."
        )
    for each in sets_of(model):
        each.check_ready()


def _recipes(
    model: RegisteredModel, counts: Sequence[int], settings: Mapping[str, object]
) -> list[ShardRecipe]:
    if not (counts or settings):
        begun = Conversion.objects.filter(model=model).first()
        known = Sharding.trials_of(begun) if begun else filter(None, [Sharding.of(model.live)])
        if recipes := [t.recipe for t in known if t.recipe.base_sha256 == model.base_sha256]:
            return recipes
    if len(counts) > MOST_TRIALS:
        raise InputError(f"Try at most {MOST_TRIALS} numbers of shards at once.")
    with vectors.open_store() as store:
        people = len(TrainingData(store, model).people)
    if people < 2 * max(counts, default=1):
        raise InputError(
            f"Each shard needs two people, and {model} has {people:,} who may be trained on."
        )
    fitting = [count for count in _USUAL_COUNTS if count * _PEOPLE_TO_A_SHARD <= people]
    return [recipe_for(model.base_sha256, n, settings, 0) for n in counts or fitting[-3:] or [1]]


@transaction.atomic
def adopt(
    *, actor: User | None, model: RegisteredModel, count: int | None, remake_templates: bool = False
) -> Job:
    """Make live the model of `count` shards, or else the advised one."""
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    if not (review := Review.of(conversion := locked(model))).is_ready:
        raise ConflictError("Its shards are not all trained and measured yet.")
    if (count := count or review.advised) is None:
        raise InputError("No number of shards is advised. Name the one to release all the same.")
    if count not in (counts := [trial.recipe.shards for trial in review.trials]):
        raise InputError(f"It was trained in {' and in '.join(map(str, counts))} shards.")
    versions.check_undisturbed(model)
    given = {"conversion": str(conversion.id), "shards": count, "remake": remake_templates}
    return enqueue(Job.Kind.ADOPT, model=model, settings=given, actor=actor)


@transaction.atomic
def discard(*, actor: User | None, model: RegisteredModel) -> None:
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    jobs = jobs_of(conversion := locked(model)).filter(state__in=Job.ACTIVE)
    jobs.update(state=Job.State.FAILED, error="It was stopped by hand.", lease_token=None)
    conversion.delete()
    ledger.append(Action.CONVERSION_DISCARDED, actor=actor, model=str(model.id))
    transaction.on_commit(versions.destroy_unheld)


@transaction.atomic
def drop_barred(model: RegisteredModel) -> bool:
    """Let go of a conversion's shards that may hold anybody barred, and train them again."""
    registry.lock(model)
    if (conversion := Conversion.objects.filter(model=model).first()) is None:
        return False
    bars, old, new = Bars(), Sharding.trials_of(conversion), []
    for trial in old:
        kept = {n: s for n, s in trial.shards.items() if not bars.reach(s.people, s.listed_at)}
        new.append(trial if kept == trial.shards else Sharding(recipe=trial.recipe, shards=kept))
    if new != old:
        shards.set_trials(conversion, new)
        go_on(conversion)
    return new != old
