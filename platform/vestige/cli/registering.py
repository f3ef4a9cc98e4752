"""`vestige model register`, `admit`, `declare` and `check-manifest`."""

import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from unlearning.errors import InputError
from unlearning.face.manifest import Listing, load_photos, read_manifest
from unlearning.face.profile import parse_profile
from unlearning.files import read_input, sha256_of
from unlearning.tables import MAX_BYTES
from vestige import terminal
from vestige.core.exit_codes import Exit
from vestige.startup import start, start_existing

if TYPE_CHECKING:
    from vestige.intake.training_lists import HandedList
    from vestige.registry.models import RegisteredModel
    from vestige.workflow.lineage.previews import Target

_SAMPLE_PHOTOS, _NAMES_SHOWN = 600, 50


def register(arguments: Namespace) -> Exit:
    from unlearning.face.formats import load_model
    from vestige.cli import face_inputs as inputs

    source = arguments.declared_in
    if source is not None and not (arguments.people or arguments.saw_nobody):
        raise InputError("--declared-in cites --people or --saw-nobody.")
    if arguments.saw_nobody and source is None:
        raise InputError("--saw-nobody needs --declared-in, for certificates to cite.")
    if arguments.complete and source is None:
        raise InputError("--complete needs --declared-in, for certificates to cite.")
    profile = inputs.profile(arguments)
    listings = read_manifest(arguments.people) if arguments.people else []
    opened = load_model(arguments.model, profile)
    base = arguments.base and load_model(arguments.base, profile)
    with terminal.showing_progress() as progress:
        sample = load_photos(_sample(listings), inputs.aligner(arguments, opened), progress)

    start()

    from audits.face.fitness import Fitness
    from vestige.workflow.lineage.previews import Target
    from vestige.workflow.lineage.registration import Search, register_model

    handed = None if source is None else _handed(arguments, is_complete=arguments.complete)
    if handed:
        _show_preview(handed, Target(opened.sha256))
    if arguments.dry_run:
        return _ended_dry_run()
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
        print("Warning: too few people have two photos, so it was not checked.", file=sys.stderr)
    if model.obstacle:
        print(f"Warning: it can be audited, but not changed: {model.obstacle}", file=sys.stderr)
    return Exit.DONE


def admit(arguments: Namespace) -> Exit:
    start_existing()
    from unlearning.face.formats import load_model
    from vestige.registry.models import RegisteredModel
    from vestige.workflow.enrolment.embeddings import reindex
    from vestige.workflow.lineage import admission, versions
    from vestige.workflow.lineage.previews import Target

    handed = _handed(arguments, is_complete=True)
    if generator := RegisteredModel.objects.generators().filter(name=arguments.name).first():
        return _admit_generator(generator, handed, arguments)
    model = _named(arguments.name)
    changed = {} if arguments.threshold is None else {"threshold": arguments.threshold}
    profile = parse_profile(model.profile | changed)
    opened = load_model(arguments.model, profile)
    base = arguments.base and load_model(arguments.base, profile)
    _show_preview(handed, Target(opened.sha256, base.sha256 if base else "", model.live.sha256))
    if arguments.dry_run:
        return _ended_dry_run()
    version = admission.admit(model, opened=opened, handed=handed, base=base)
    with terminal.showing_progress() as progress:
        _, faults = reindex([_named(arguments.name)], progress)
    versions.destroy_unheld()
    print(f"Admitted {version}, as declared (SHA-256 {version.sha256})")
    return terminal.warned(faults)


def _admit_generator(model: "RegisteredModel", handed: "HandedList", arguments: Namespace) -> Exit:
    from unlearning.concept.loading import load_pipeline
    from vestige.workflow.lineage import generators, versions

    if (base := arguments.base) and not base.is_file():
        raise InputError("A generator's --base is the file of a version, as it was downloaded.")
    _show_preview(handed, None)
    if arguments.dry_run:
        return _ended_dry_run()
    opened, began_from = load_pipeline(arguments.model), sha256_of(base) if base else ""
    version = generators.admit_generator(model, opened=opened, handed=handed, began_from=began_from)
    versions.destroy_unheld()
    print(f"Admitted {version}, as declared (SHA-256 {version.sha256})")
    return Exit.DONE


def declare(arguments: Namespace) -> Exit:
    start_existing()
    from vestige.registry.models import ModelVersion
    from vestige.workflow.lineage.declarations import declare_for
    from vestige.workflow.lineage.previews import Target

    model, handed = _named(arguments.name), _handed(arguments, is_complete=arguments.complete)
    released = model.versions.filter(state__in=ModelVersion.RELEASED)
    number = model.live.number if arguments.version is None else arguments.version
    if (version := next((each for each in released if each.number == number), None)) is None:
        raise InputError(f"{model} has no released version {number}.")
    _show_preview(handed, Target(version.sha256))
    if arguments.dry_run:
        return _ended_dry_run()
    declare_for(version, handed)
    print(f"Declared who {version} was trained on.")
    return Exit.DONE


def check_manifest(arguments: Namespace) -> Exit:
    start_existing()
    from vestige.intake.training_lists import Matching

    handed = replace(_read(arguments.file, arguments.encoding), near_misses=arguments.near_misses)
    matching = Matching(handed)
    for person in (barred := matching.barred):
        _say(f"Line {handed.trained[person]}: {person} is erased or restricted.")
    for person in () if handed.near_misses else sorted(matching.undecided):
        whose = (
            "an erased or restricted person's" if person in matching.nearly_barred else "another"
        )
        _say(f"Line {handed.trained[person]}: {person} is spelt almost like {whose} identifier.")
    if not barred:
        matching.check_decided()
    print(f"Of {len(handed.trained):,} people, {len(barred):,} must not be trained on.")
    return Exit.FAILED if barred else Exit.DONE


def _named(name: str) -> "RegisteredModel":
    from vestige.registry.models import RegisteredModel

    if (model := RegisteredModel.objects.recognisers().filter(name=name).first()) is None:
        raise InputError(f"No model is registered as {name!r}.")
    return model


def _handed(arguments: Namespace, *, is_complete: bool) -> "HandedList":
    from vestige.intake.training_lists import HandedList

    return replace(
        HandedList() if arguments.saw_nobody else _read(arguments.people),
        is_complete=is_complete or arguments.saw_nobody,
        source=arguments.declared_in,
        near_misses=arguments.near_misses,
    )


def _read(path: Path, encoding: str | None = None) -> "HandedList":
    from vestige.intake.training_lists import read_list

    return read_list(read_input(path, what="manifest", limit=MAX_BYTES), path, encoding)


def _show_preview(handed: "HandedList", target: "Target | None") -> None:
    from vestige.workflow.lineage.previews import preview

    effect = preview(handed, target)
    print(
        f"Listed as trained on: {effect.listed:,}. Matching somebody on record: {effect.matched:,}."
    )
    for title, rows in (
        ("Matching nobody, and kept in case they enrol", effect.unmatched),
        ("Erased or restricted", effect.barred),
    ):
        _say_some(title, [f"{row.identifier} (line {row.line})" for row in rows])
    _say_some(
        "Near misses",
        [
            f"{row.identifier} (line {row.line}, like {' and '.join(row.like)})"
            for row in effect.near_misses
        ],
    )
    for change in effect.changes:
        _say_some(change.wording, change.people, change.count)
    _say_some(
        "Erased people whom it may hold, so that any certificate shows a doubt", effect.doubted
    )


def _say_some(title: str, names: Sequence[str], count: int = 0) -> None:
    if count := count or len(names):
        more = f", and {count - _NAMES_SHOWN:,} more" * (count > _NAMES_SHOWN)
        _say(f"{title} ({count:,}): {', '.join(names[:_NAMES_SHOWN])}{more}.")


def _say(line: str) -> None:
    print(terminal.printable(line))


def _ended_dry_run() -> Exit:
    print("This was a dry run. Nothing was changed.")
    return Exit.DONE


def _sample(listings: list[Listing]) -> list[Listing]:
    """A few photos each of those who have several."""
    people = defaultdict(list)
    for listing in listings:
        people[listing.person].append(listing)
    return [x for theirs in people.values() if len(theirs) > 1 for x in theirs[:6]][:_SAMPLE_PHOTOS]
