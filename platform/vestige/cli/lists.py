"""`vestige model admit`, `declare` and `check-manifest`: the commands that take a training list."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unlearning.face.profile import parse_profile
from unlearning.files import read_input, sha256_of
from unlearning.readers.tables import MAX_BYTES
from vestige import terminal
from vestige.core.errors import InputError
from vestige.core.exit_codes import Exit
from vestige.intake.training_lists import HandedList, Matching, read_list
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.registry.services import recogniser_named
from vestige.workflow.registry.declarations import Target, declare_for, preview

_NAMES_SHOWN = 50


def admit(arguments: Namespace) -> Exit:
    from unlearning.face.formats import load_model
    from vestige.workflow import admitting
    from vestige.workflow.enrolment.embeddings import reindex
    from vestige.workflow.registry import versions

    handed = handed_in(arguments, is_complete=True)
    if generator := RegisteredModel.objects.generators().filter(name=arguments.name).first():
        return _admit_generator(generator, handed, arguments)
    model = recogniser_named(arguments.name)
    changed = {} if arguments.threshold is None else {"threshold": arguments.threshold}
    profile = parse_profile(model.profile | changed)
    opened = load_model(arguments.model, profile)
    base = arguments.base and load_model(arguments.base, profile)
    if not previewed(
        arguments, handed, Target(opened.sha256, base.sha256 if base else "", model.live.sha256)
    ):
        return Exit.DONE
    given = {"opened": opened, "base": base, "drop_templates": arguments.drop_templates}
    with terminal.showing_progress() as progress:
        version = admitting.admit(model, handed=handed, progress=progress, **given)
        _, faults = reindex([recogniser_named(arguments.name)], progress)
    versions.destroy_unheld()
    print(f"Admitted {version}, as declared (SHA-256 {version.sha256})")
    return terminal.warned(faults)


def _admit_generator(model: RegisteredModel, handed: HandedList, arguments: Namespace) -> Exit:
    from unlearning.concept.loading import load_pipeline
    from vestige.workflow.registry import generators, versions

    if (base := arguments.base) and not base.is_file():
        raise InputError("A generator's --base is the file of a version, as it was downloaded.")
    if not previewed(arguments, handed, None):
        return Exit.DONE
    opened, began_from = load_pipeline(arguments.model), sha256_of(base) if base else ""
    version = generators.admit_generator(model, opened=opened, handed=handed, began_from=began_from)
    versions.destroy_unheld()
    print(f"Admitted {version}, as declared (SHA-256 {version.sha256})")
    return Exit.DONE


def declare(arguments: Namespace) -> None:
    model, handed = (
        recogniser_named(arguments.name),
        handed_in(arguments, is_complete=arguments.complete),
    )
    released = model.versions.filter(state__in=ModelVersion.RELEASED)
    number = model.live.number if arguments.version is None else arguments.version
    if (version := next((each for each in released if each.number == number), None)) is None:
        raise InputError(f"{model} has no released version {number}.")
    if not previewed(arguments, handed, Target(version.sha256)):
        return
    declare_for(version, handed)
    print(f"Declared who {version} was trained on.")


def check(arguments: Namespace) -> Exit:
    handed = replace(_read(arguments.file, arguments.encoding), near_misses=arguments.near_misses)
    matching = Matching(handed)
    for person in (barred := matching.barred):
        _say(f"Line {handed.trained[person]}: {person} is erased or restricted.")
    nearly_barred = set(matching.nearly_barred)
    for person in () if handed.near_misses else sorted(matching.undecided):
        whose = "an erased or restricted person's" if person in nearly_barred else "another"
        _say(f"Line {handed.trained[person]}: {person} is spelt almost like {whose} identifier.")
    if not barred:
        matching.check_decided()
    print(f"Of {len(handed.trained):,} people, {len(barred):,} must not be trained on.")
    return Exit.FAILED if barred else Exit.DONE


def handed_in(arguments: Namespace, *, is_complete: bool) -> HandedList:
    return replace(
        HandedList() if arguments.saw_nobody else _read(arguments.people, arguments.encoding),
        is_complete=is_complete or arguments.saw_nobody,
        source=arguments.declared_in,
        near_misses=arguments.near_misses,
    )


def _read(path: Path, encoding: str | None) -> HandedList:
    return read_list(read_input(path, what="manifest", limit=MAX_BYTES), path, encoding)


def previewed(arguments: Namespace, handed: HandedList, target: Target | None) -> bool:
    """Print what the list would change, and say whether to go on."""
    effect = preview(handed, target, _NAMES_SHOWN)
    print(
        f"Listed as trained on: {effect.listed:,}. Matching somebody on record: {effect.matched:,}."
    )
    for title, rows, count in (
        ("Matching nobody, and kept in case they enrol", effect.unmatched, effect.unmatched_count),
        ("Erased or restricted", effect.barred, effect.barred_count),
    ):
        _say_some(title, [f"{row.identifier} (line {row.line})" for row in rows], count)
    _say_some(
        "Near misses",
        [
            f"{row.identifier} (line {row.line}, like {' and '.join(row.like)})"
            for row in effect.near_misses
        ],
        effect.near_miss_count,
    )
    for change in effect.changes:
        _say_some(change.wording, change.people, change.count)
    _say_some(
        "Erased people whom it may hold, so that any certificate shows a doubt", effect.doubted
    )
    if arguments.dry_run:
        print("This was a dry run. Nothing was changed.")
    return not arguments.dry_run


def _say_some(title: str, names: Sequence[str], count: int = 0) -> None:
    if count := count or len(names):
        more = f", and {count - _NAMES_SHOWN:,} more" * (count > _NAMES_SHOWN)
        _say(f"{title} ({count:,}): {', '.join(names[:_NAMES_SHOWN])}{more}.")


def _say(line: str) -> None:
    print(terminal.printable(line))
