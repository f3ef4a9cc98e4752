"""`vestige model convert`, `release-shards` and `discard-shards`."""

import time
from argparse import Namespace

from vestige import terminal
from vestige.cli.face_inputs import settings
from vestige.cli.jobs import carried_out
from vestige.core.errors import ConflictError
from vestige.core.exit_codes import Exit
from vestige.jobs.models import Job
from vestige.registry.models import Conversion
from vestige.registry.services import recogniser_named
from vestige.workflow.registry import conversions
from vestige.workflow.runner import run_job


def convert(arguments: Namespace) -> None:
    """It works beside any workers, and so needs none."""
    model, given = recogniser_named(arguments.name), settings(arguments.set)
    begun = Conversion.objects.filter(model=model).first()
    if arguments.shards or given or not (begun and conversions.Review.of(begun).jobs_left):
        conversions.start(actor=None, model=model, counts=arguments.shards, settings=given)
    if arguments.no_wait:
        print("Queued. 'vestige worker' trains the shards, and the model's page shows how far.")
        return
    with terminal.showing_progress() as progress:
        while conversion := Conversion.objects.filter(model=model).first():
            if not (review := conversions.Review.of(conversion)).jobs_left:
                break
            done = sum(len(trial.shards) for trial in review.trials)
            progress("Training shards", done / sum(t.recipe.shards for t in review.trials))
            waiting = conversions.jobs_of(conversion).filter(state__in=Job.ACTIVE)
            if not any(map(run_job, list(waiting.values_list("id", flat=True)))):
                time.sleep(1)
        else:
            raise ConflictError("Somebody has released or discarded these shards meanwhile.")
    if not review.is_ready:
        raise ConflictError(f"{review.error} Run this again to go on.")
    for trial in review.trials:
        print(
            f"\n{trial.recipe.shards} shards, on {trial.photos:,} photos of {trial.people:,} people"
        )
        terminal.print_comparison(trial.figures.values())
    print(f"\n{review.advice} Nothing is live until 'vestige model release-shards'.")


def release(arguments: Namespace) -> Exit:
    job = conversions.adopt(
        actor=None,
        model=recogniser_named(arguments.name),
        count=arguments.shards,
        remake_templates=arguments.remake_templates,
    )
    return carried_out(job)


def discard(arguments: Namespace) -> None:
    conversions.discard(actor=None, model=recogniser_named(arguments.name))
    print("Discarded. The live version is as it was.")
