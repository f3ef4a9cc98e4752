"""`vestige model register`."""

import sys
from argparse import Namespace
from collections import defaultdict

from unlearning.errors import InputError
from unlearning.face.formats import load_model
from unlearning.face.manifest import Listing, load_photos, read_manifest
from unlearning.face.people import Use
from vestige.cli import face_inputs as inputs
from vestige.cli import terminal
from vestige.cli.status import Exit
from vestige.startup import start

_SAMPLE_PHOTOS = 600
_LONGEST_SOURCE = 300


def register(arguments: Namespace) -> Exit:
    source = arguments.declared_in
    if source is not None and not (arguments.people and 0 < len(source.strip()) <= _LONGEST_SOURCE):
        raise InputError(f"--declared-in cites --people, in 1 to {_LONGEST_SOURCE} characters.")
    profile = inputs.profile(arguments)
    listings = read_manifest(arguments.people) if arguments.people else []
    opened = load_model(arguments.model, profile)
    base = arguments.base and load_model(arguments.base, profile)
    with terminal.showing_progress() as progress:
        sample = load_photos(_sample(listings), inputs.aligner(arguments, opened), progress)

    start()

    from audits.face.fitness import Fitness
    from vestige.gallery.enrolment import declare_enrolled
    from vestige.registry.registering import Search, register_model

    uses: dict[str, set[Use]] = defaultdict(set)
    for listing in listings:
        uses[listing.person].add(listing.use)
    version = register_model(
        name=arguments.name,
        opened=opened,
        search=Search(arguments.search),
        sample=sample or None,
        base=base,
    )
    if source:
        declared = declare_enrolled(version, uses, source=source.strip())
        print(f"Declared whether it was trained on {declared} enrolled people.")
    model = version.model
    print(f"Registered {version} ({model.format}, {model.search}, SHA-256 {version.sha256})")
    if model.fitness:
        print(Fitness.model_validate(model.fitness))
    else:
        print("Warning: too few people have two photos, so it was not checked.", file=sys.stderr)
    if model.obstacle:
        print(f"Warning: it can be audited, but not changed: {model.obstacle}", file=sys.stderr)
    return Exit.DONE


def _sample(listings: list[Listing]) -> list[Listing]:
    """A few photos each of those who have several."""
    people = defaultdict(list)
    for listing in listings:
        people[listing.person].append(listing)
    return [x for theirs in people.values() if len(theirs) > 1 for x in theirs[:6]][:_SAMPLE_PHOTOS]
