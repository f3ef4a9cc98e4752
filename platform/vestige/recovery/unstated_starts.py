"""Releases up to 0.2.0 admitted a version without asking where its training began."""

from uuid import uuid5

from django.apps.registry import Apps

from vestige.provenance.record import Making


def enter(apps: Apps, database: str) -> None:
    """It may hold whoever any earlier version held. Doing this again adds nothing."""
    descent = apps.get_model("provenance", "Descent")
    descents = descent._base_manager.using(database)
    stated = {*descents.filter(making=Making.SCRATCH).values_list("weights", flat=True)}
    stated |= {each.weights for each in descents.filter(making=Making.TRAINING).exclude(parent="")}
    versions = apps.get_model("registry", "ModelVersion")._base_manager.using(database)
    released = list(versions.filter(state__in=("live", "superseded")))
    guesses = (
        descent(
            id=uuid5(version.id, earlier.sha256),
            weights=version.sha256,
            parent=earlier.sha256,
            making=Making.UNSTATED,
            sequence=0,
            at=version.created_at,
        )
        for version in released
        if version.origin == "training" and version.sha256 not in stated
        for earlier in released
        if earlier.model_id == version.model_id and earlier.number < version.number
    )
    descents.bulk_create(guesses, ignore_conflicts=True)
