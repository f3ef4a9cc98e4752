"""Article 15: a copy of what Vestige holds on somebody, and of nobody else."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from django import forms
from django.http import HttpResponseBase
from django.utils import timezone
from PIL import Image

from vestige.accounts.models import Duty, User
from vestige.cases.law import Proof
from vestige.cases.models import Case
from vestige.core.downloads import download
from vestige.core.errors import ConflictError, UnknownSubjectError
from vestige.core.forms import Choice, Form, Line
from vestige.gallery import descriptions, vectors
from vestige.gallery.identifiers import MAX_LENGTH, checked_identifier, pseudonym_of
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.notices.models import Kind
from vestige.organisation.models import Organisation
from vestige.provenance.models import Spelling
from vestige.provenance.queries import record_under
from vestige.provenance.record import Membership, Status
from vestige.provenance.sites import sites_ever
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.training_sets.index import Index
from vestige.workflow.casework.arrival.filing import find_person, nobody_under
from vestige.workflow.casework.matching import wrong_person
from vestige.workflow.casework.systems import tasks

_SHOWS_OTHERS = "Left out, because it shows somebody else too."
_LEARNT = {
    Status.TRAINED: "yes",
    Status.NOT_TRAINED: "no",
    Status.UNKNOWN: "not known",
    Status.ERASED: "no, it was trained anew without you",
}
_README = """This is a copy of what {organisation} held about you in Vestige on {day}.

data.json lists it: your record, your photos, the templates made from them, your files in our
training sets, what each of our face models may have learnt from you, and your requests,
with the photos that you sent.
A template is the list of numbers that a face is recognised by. What a model learnt is as it was
declared to us, and was not measured.

It leaves out any photo of ours that shows another face, any request that we cannot be sure came
from you, our staff's notes, other files that are attached to your requests, and working copies
that can be made again from your photos. It covers only this identifier. The other systems that
data.json names may hold more, and were not searched.
"""


class CopyForm(Form):
    identifier = Line(label="Their identifier", max_length=MAX_LENGTH)
    proof = Choice(label="How do you know that it is them?", choices=Proof)
    is_checked = forms.BooleanField(
        label="I will look through the copy before I hand it over",
        help_text="A photo of somebody else may have been filed under their identifier.",
    )


def give(*, actor: User, identifier: str, proof: str, is_checked: bool) -> HttpResponseBase:
    actor.require(Duty.HANDLE_REQUESTS)
    identifier, content = checked_identifier(identifier), io.BytesIO()
    person, pseudonym = find_person(identifier), pseudonym_of(identifier)
    if person and person.photos.filter(has_all_faces=False).exists():
        raise ConflictError(
            "Their photos have not been checked for other faces. Run 'vestige reindex'."
        )
    requests = requests_in(identifier)
    with zipfile.ZipFile(content, "w") as archive:
        data = {
            "identifier": identifier,
            "record": person and _record(person, archive),
            "training_sets": list(_training_files(pseudonym, archive)),
            "models": _models(identifier),
            "requests": [_request(case, archive) for case in requests],
            "other_systems": tasks.standing_systems(
                sites_ever([person.id], [pseudonym]) if person else None
            ),
        }
        is_known = Spelling.objects.filter(pseudonym=pseudonym).exists()
        if not (person or is_known or data["requests"] or data["training_sets"]):
            raise UnknownSubjectError(nobody_under(identifier))
        about = {"organisation": Organisation.current().name, "day": timezone.localdate()}
        archive.writestr("README.txt", _README.format(**about))
        archive.writestr("data.json", json.dumps(data, indent=2, ensure_ascii=False, default=str))
    ledger.append(
        Action.PERSON_COPY_GIVEN,
        actor=actor,
        person=str(person.id) if person else None,
        proof=proof,
    )
    for case in requests:
        case.log(Action.COPY_GIVEN, actor)
    return download([content.getvalue()], "your-data.zip", "application/zip")


def _record(person: Person, archive: zipfile.ZipFile) -> dict[str, Any]:
    vault, described, photos = Vault(person.id), descriptions.of_person(person.id), []
    for number, (photo, description) in enumerate(described.items(), start=1):
        if any(description.others.values()):
            photos.append({"use": photo.use, "note": _SHOWS_OTHERS})
        else:
            name = _added(archive, f"photos/{number}", vault.read(photo.vault_name))
            photos.append({"use": photo.use, "file": name})
    names = dict(RegisteredModel.objects.values_list("id", "name"))
    templates = descriptions.templates(described, given := descriptions.given(person.id))
    return {
        "state": person.state,
        "sites": sorted(filter(None, person.sites.values_list("site", flat=True))),
        "new_consent": (vault.find("consent") or b"").decode() or None,
        "photos": photos,
        "templates": {names[model]: template.tolist() for model, template in templates.items()},
        "given_templates": [
            {"model": names[model], "site": site or None, "template": template.tolist()}
            for model in given.faces
            for site, template in given.by_site(model).items()
        ],
    }


def _training_files(pseudonym: str, archive: zipfile.ZipFile) -> Iterator[dict[str, Any]]:
    with vectors.open_store() as store:
        indexes = Index.all(store)
        found = [(index.training_set, index.files_of([pseudonym])) for index in indexes]
    for number, (training_set, files) in enumerate(found, start=1):
        training_set.check_ready()
        if not files:
            continue
        listed: list[dict[str, str]] = []
        with training_set.opened() as contents:
            left = set(files)
            for file, content in contents.read(f for f in files if f.faces == 1 and not f.rivals):
                stem = f"training-set-{number}/{len(listed) + 1}"
                listed.append({"name": file.shown, "file": _added(archive, stem, content)})
                left.remove(file)
        for file in filter(left.__contains__, files):
            unknown = "Left out, because we cannot tell whom it shows."
            cause = _SHOWS_OTHERS if (file.faces or 0) > 1 else unknown
            listed.append({"name": file.shown, "note": cause})
        yield {"name": training_set.name, "files": listed}


def _added(archive: zipfile.ZipFile, stem: str, photo: bytes) -> str:
    with Image.open(io.BytesIO(photo)) as image:
        name = f"{stem}.{str(image.format).lower()}"
    archive.writestr(name, photo)
    return name


def _models(identifier: str) -> list[dict[str, Any]]:
    record, pseudonym = record_under(identifier), pseudonym_of(identifier)
    released = ModelVersion.objects.filter(
        model__in=RegisteredModel.objects.recognisers(), state__in=ModelVersion.RELEASED
    )
    return [
        {
            "model": version.model.name,
            "version": version.number,
            "is_in_use": version.state == ModelVersion.State.LIVE,
            "learnt_from_you": _learnt(record.membership(version.sha256, pseudonym)),
        }
        for version in released.order_by("model__name", "number")
    ]


def requests_in(identifier: str) -> list[Case]:
    """Only those that are confirmed to be theirs. Anybody can send one under their identifier."""
    confirmed = Case.objects.filter(claimed=pseudonym_of(identifier)).exclude(verified_at=None)
    return [
        case for case in confirmed.order_by("received") if not wrong_person.may_be_a_strangers(case)
    ]


def effects(identifier: str, **_: object) -> list[str]:
    """For the review page."""
    return [
        f"It has the details, photos and letters of {case}, which came from "
        f"{', '.join(filter(None, (sender.name, sender.email))) or 'somebody who gave no name'}."
        for case in requests_in(checked_identifier(identifier))
        for sender in [case.file.details()]
    ]


def _request(case: Case, archive: zipfile.ZipFile) -> dict[str, Any]:
    """Its private link is left out, since whoever has that can withdraw it."""
    sent = case.notices.exclude(kind=Kind.NEW_MODEL).exclude(sent_at=None)
    letters = (letter.body for notice in sent if (letter := notice.letter))
    photos = enumerate(case.evidence.photos().values(), start=1)
    return {
        "reference": case.reference,
        "received": case.received,
        "state": case.get_state_display(),
        **case.file.details().model_dump(include={"name", "email", "message"}),
        "photos_sent": case.evidence.photo_count(),
        "photos": [_added(archive, f"{case}/{number}", photo) for number, photo in photos],
        "letters": [re.sub(rf"\S*/status/{case.id}/\S+", "[a private link]", x) for x in letters],
    }


def _learnt(membership: Membership) -> str:
    adjusted = "yes, and it was then adjusted to forget you, but not rebuilt"
    return adjusted if membership.is_only_adjusted else _LEARNT[membership.status]
