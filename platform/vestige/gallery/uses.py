"""Which uses one person's photos may have together."""

from collections.abc import Set

from unlearning.face.people import Use
from vestige.core.errors import InputError


def check_uses(uses: Set[Use]) -> None:
    if not uses:
        raise InputError("Enrolment needs at least one photo.")
    if Use.REFERENCE in uses and len(uses) > 1:
        raise InputError("All of a reference person's photos have the use 'reference'.")
    if uses == {Use.HOLDOUT}:
        raise InputError("Enrolment needs a photo that is not held out, to make a template from.")
