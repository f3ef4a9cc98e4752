"""`vestige model register`."""

from argparse import Namespace
from collections import defaultdict

from unlearning.face.formats import load_model
from unlearning.face.manifest import Listing
from unlearning.face.people import Use
from vestige import terminal
from vestige.cli import face_inputs as inputs
from vestige.core.errors import InputError
from vestige.startup import start

_SAMPLE_PHOTOS = 600


def register(arguments: Namespace) -> None:
    source = arguments.declared_in
    if source is not None and not (arguments.people or arguments.saw_nobody):
        raise InputError("--declared-in cites --people or --saw-nobody.")
    if arguments.saw_nobody and source is None:
        raise InputError("--saw-nobody needs --declared-in, for certificates to cite.")
    if arguments.complete and source is None:
        raise InputError("--complete needs --declared-in, for certificates to cite.")
    if arguments.dry_run and source is None:
        raise InputError("--dry-run shows what a list changes, so it needs --declared-in.")
    profile = inputs.profile(arguments)
    listings = inputs.manifest(arguments)
    opened = load_model(arguments.model, profile)
    base = arguments.base and load_model(arguments.base, profile)
    with terminal.showing_progress() as progress:
        sample = inputs.photos(arguments, _sample(listings), opened, progress)

    start()

    from audits.face.fitness import Fitness
    from vestige.cli.lists import handed_in, previewed
    from vestige.workflow.registry.declarations import Target
    from vestige.workflow.registry.registration import Search, register_model

    handed = None if source is None else handed_in(arguments, is_complete=arguments.complete)
    if handed and not previewed(arguments, handed, Target(opened.sha256)):
        return
    version = register_model(
        name=arguments.name,
        opened=opened,
        search=Search(arguments.search),
        sample=sample or None,
        base=base,
        handed=handed,
    )
    model = version.model
    print(f"Registered {version} ({model.format}, {model.search}, SHA-256 {version.sha256})")
    if model.fitness:
        print(Fitness.model_validate(model.fitness))
    else:
        terminal.warn("too few people have two photos, so it was not checked.")
    if model.obstacle:
        terminal.warn(f"it can be audited, but not changed: {model.obstacle}")


def _sample(listings: list[Listing]) -> list[Listing]:
    """A few photos each of those who have several."""
    people = defaultdict(list)
    for listing in listings:
        people[listing.person].append(listing)
    strangers_first = sorted(people.values(), key=lambda own: any(x.use is Use.TRAIN for x in own))
    return [x for theirs in strangers_first if len(theirs) > 1 for x in theirs[:6]][:_SAMPLE_PHOTOS]
