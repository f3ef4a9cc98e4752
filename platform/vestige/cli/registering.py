"""`vestige model register`, `admit` and `check-manifest`."""

import sys
from argparse import Namespace
from collections import defaultdict
from pathlib import Path

from unlearning.errors import InputError
from unlearning.face.manifest import Listing, load_photos, read_manifest
from unlearning.face.people import Use
from unlearning.face.profile import parse_profile
from unlearning.files import read_input
from unlearning.tables import MAX_BYTES
from vestige.cli import terminal
from vestige.cli.status import Exit
from vestige.startup import start, start_existing

_SAMPLE_PHOTOS = 600


def register(arguments: Namespace) -> Exit:
    from unlearning.face.formats import load_model
    from vestige.cli import face_inputs as inputs

    source = arguments.declared_in
    if source is not None and not (arguments.people or arguments.saw_nobody):
        raise InputError("--declared-in cites --people or --saw-nobody.")
    if arguments.saw_nobody and source is None:
        raise InputError("--saw-nobody needs --declared-in, for certificates to cite.")
    profile = inputs.profile(arguments)
    listings = read_manifest(arguments.people) if arguments.people else []
    opened = load_model(arguments.model, profile)
    base = arguments.base and load_model(arguments.base, profile)
    with terminal.showing_progress() as progress:
        sample = load_photos(_sample(listings), inputs.aligner(arguments, opened), progress)

    start()

    from audits.face.fitness import Fitness
    from vestige.gallery.enrolment import declare_enrolled
    from vestige.registry.declaring import declare_trained
    from vestige.registry.registering import Search, register_model

    uses: dict[str, set[Use]] = defaultdict(set)
    for listing in listings:
        uses[listing.person].add(listing.use)
    trained = _trained_in(arguments.people) if source and not arguments.saw_nobody else {}
    version = register_model(
        name=arguments.name,
        opened=opened,
        search=Search(arguments.search),
        sample=sample or None,
        base=base,
        trained=None if source is None else trained,
        declared_in=source or "",
    )
    if arguments.saw_nobody:
        declare_trained(version, (), is_complete=True, source=source)
    elif source:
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


def admit(arguments: Namespace) -> Exit:
    start_existing()
    from unlearning.face.formats import load_model
    from vestige.gallery.describing import reindex
    from vestige.registry import admitting, lineage
    from vestige.registry.models import RegisteredModel

    named = RegisteredModel.objects.recognisers().filter(name=arguments.name)
    if (model := named.first()) is None:
        raise InputError(f"No model is registered as {arguments.name!r}.")
    changed = {} if arguments.threshold is None else {"threshold": arguments.threshold}
    profile = parse_profile(model.profile | changed)
    version = admitting.admit(
        model,
        trained=_trained_in(arguments.people) if arguments.people else {},
        opened=load_model(arguments.model, profile),
        declared_in=arguments.declared_in,
        base=arguments.base and load_model(arguments.base, profile),
    )
    with terminal.showing_progress() as progress:
        _, faults = reindex(list(named.all()), progress)
    lineage.destroy_unheld()
    print(f"Admitted {version}, as declared (SHA-256 {version.sha256})")
    return terminal.warned(faults)


def check_manifest(arguments: Namespace) -> Exit:
    start_existing()
    from vestige.registry.exclusions import excluded

    trained = _trained_in(arguments.file, arguments.encoding)
    for person in (barred := excluded(trained)):
        print(f"Line {trained[person]}: {terminal.printable(person)} is erased or restricted.")
    print(f"Of {len(trained):,} people, {len(barred):,} must not be trained on.")
    return Exit.FAILED if barred else Exit.DONE


def _trained_in(path: Path, encoding: str | None = None) -> dict[str, int]:
    from vestige.registry.exclusions import trained_in

    return trained_in(read_input(path, what="manifest", limit=MAX_BYTES), path, encoding)


def _sample(listings: list[Listing]) -> list[Listing]:
    """A few photos each of those who have several."""
    people = defaultdict(list)
    for listing in listings:
        people[listing.person].append(listing)
    return [x for theirs in people.values() if len(theirs) > 1 for x in theirs[:6]][:_SAMPLE_PHOTOS]
