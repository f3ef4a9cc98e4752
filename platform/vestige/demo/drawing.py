"""The demo's image generator, and the request of somebody whom it draws."""

import tempfile
from pathlib import Path

from unlearning.concept.contexts import Kind
from unlearning.concept.testbed import cast, shipped
from vestige.accounts.models import User
from vestige.cases.case_file import Details
from vestige.cases.law import Proof
from vestige.cases.models import Case, State
from vestige.core.errors import ConflictError
from vestige.gallery.identifiers import pseudonym_of
from vestige.intake import uploads
from vestige.jobs.models import Job
from vestige.registry import archives
from vestige.registry.models import RegisteredModel
from vestige.workflow.casework.arrival.filing import file_case
from vestige.workflow.casework.planning import generators

_GENERATOR = "Drawing testbed"
# Simply the first of its fictional people.
_IDENTIFIER, _NAME = "drawn-01", cast.of_kind(Kind.PERSON)[0].name


def register(engineer: User) -> Job | None:
    """None if an earlier run has."""
    if RegisteredModel.objects.filter(name=_GENERATOR).exists():
        return None
    if begun := Job.objects.filter(kind=Job.Kind.GENERATOR, state__in=Job.ACTIVE).first():
        return begun
    with tempfile.TemporaryDirectory() as folder:
        archives.pack(shipped.PIPELINE, packed := Path(folder, "testbed.zip"))
        upload = str(uploads.whole(engineer, packed.read_bytes()).id)
    given = {"name": _GENERATOR, "file": upload}
    return uploads.hand_over(engineer, Job.Kind.GENERATOR, None, given, [upload])


def request(dpo: User) -> Case:
    if (generator := RegisteredModel.objects.filter(name=_GENERATOR).first()) is None:
        cause = Job.objects.filter(kind=Job.Kind.GENERATOR).latest("created_at").error
        raise ConflictError(f"The demo's generator could not be registered. {cause}")
    RegisteredModel.objects.filter(id=generator.id).update(has_no_checkpoints=True)
    case = Case.objects.filter(claimed=pseudonym_of(_IDENTIFIER)).first() or file_case(
        actor=dpo, details=Details(identifier=_IDENTIFIER), proof=Proof.IN_PERSON
    )
    if case.state == State.RECEIVED:
        generators.name(actor=dpo, case_id=case.id, generator=generator, concept=_NAME)
    return case
