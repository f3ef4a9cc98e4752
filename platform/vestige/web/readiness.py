"""What an installation still lacks: to take requests, and for an audit to be conclusive."""

from collections import Counter
from dataclasses import dataclass

from django.conf import settings
from django.db.models import Count, Q
from django.urls import reverse

from audits.minimums import MIN_OTHER_PEOPLE, MIN_PROBES, MIN_PROBES_OF_OTHERS, MIN_REFERENCE_PEOPLE
from unlearning.face.people import Use
from unlearning.methods import FACE_METHODS
from vestige.accounts.models import ApiKey, Duty, Role, Scope, User
from vestige.gallery.models import Person, Photo, SiteMember
from vestige.organisation.models import FILE_STORES, Organisation, OutsideSystem, Site, Way
from vestige.provenance.record import Status
from vestige.registry import memberships
from vestige.registry.models import Deployment, RegisteredModel
from vestige.training_sets import sets
from vestige.training_sets.checkpoints import CheckpointFolder


@dataclass(frozen=True)
class Need:
    """`link` leads to where somebody with the `duty` can meet it."""

    title: str
    is_met: bool
    detail: str
    link: str = ""
    duty: Duty = Duty.MANAGE_MODELS
    is_optional: bool = False


def to_take_requests() -> list[Need]:
    organisation = Organisation.current()
    roles = set(User.objects.filter(is_active=True).values_list("role", flat=True))
    return [
        Need(
            "Name the organisation and its contact",
            bool(organisation.contact),
            "Notices and certificates go out under this name.",
            reverse("organisation"),
            Duty.ADMINISTER,
        ),
        Need(
            "Invite a data protection officer and an auditor",
            {Role.DPO, Role.AUDITOR} <= roles,
            "One approves an erasure, and another person reviews its tests.",
            reverse("team-invite"),
            Duty.ADMINISTER,
        ),
        Need(
            "Register a model",
            RegisteredModel.objects.recognisers().exists(),
            "The face recogniser that people will be erased from.",
            reverse("model-register"),
        ),
        Need(
            "Import photos, or say where your people are",
            Person.objects.exclude(photos__use=Use.REFERENCE).exists()
            or OutsideSystem.objects.exclude(way=Way.CHECKPOINTS).exists(),
            "Import the people whom the model recognises. If Vestige is to hold no photos, "
            "register a training set or connect a system instead.",
            reverse("import-photos"),
        ),
    ]


def to_find_everybody() -> list[Need]:
    """In the order in which they are best done. Some apply only to some owners."""
    recognisers = RegisteredModel.objects.recognisers().order_by("name")
    systems = OutsideSystem.objects.exclude(way__in=FILE_STORES)
    keys = ApiKey.objects.usable().filter(user__role=Role.SYSTEM).select_related("user")
    keyed = {key.user.name for key in keys if Scope.RELEASE in key.scopes}
    fleet = Deployment.objects.filter(retired_at=None, kind__in=("device", "fleet"))
    unkeyed = fleet.exclude(name__in=keyed).order_by("name")
    with_folders = {each.details.model_id for each in CheckpointFolder.all()}
    schedule = Organisation.current()
    unread = Photo.objects.filter(has_all_faces=False).count()
    return [
        *(
            Need(
                f"Register the training set of {model}",
                model.has_no_training_set or not sets.versions_without_a_set([model.live]),
                "Otherwise somebody who is only there cannot be found, and each erasure waits for "
                "their training photos to be deleted by hand. If its live version learnt from "
                "a set that is registered, say so when you index that. If you keep none, say so "
                "on the model's page.",
                reverse("set-register"),
            )
            for model in recognisers
        ),
        *(
            Need(
                f"Register the checkpoints of {model}",
                model.has_no_checkpoints or model.id in with_folders,
                "Otherwise each erasure from it waits for its checkpoints and experiments to be "
                "deleted by hand. If you keep none, say so on the model's page.",
                reverse("checkpoints-register"),
            )
            for model in RegisteredModel.objects.order_by("name")
        ),
        Need(
            "Set a retention schedule",
            {schedule.days_after_leaving, schedule.days_after_last_visit} != {None},
            "Leavers are then listed for erasure when their time is up, without their asking.",
            reverse("retention-schedule"),
            Duty.ADMINISTER,
            is_optional=True,
        ),
        *(
            Need(f"Index {each}", each.is_ready, "Every request waits for that.", reverse("models"))
            for each in sets.TrainingSet.all()
        ),
        Need(
            "Add your sites, and connect the systems that keep templates",
            systems.exists(),
            "Add the sites first, so that each system can be given its own.",
            reverse("systems"),
            Duty.ADMINISTER,
            is_optional=True,
        ),
        *[
            Need(
                "Say who belongs to which site",
                SiteMember.objects.exists(),
                "Somebody who is on record at no site is erased at all of them, and waits for all.",
                reverse("import-records"),
            )
        ]
        * Site.objects.exists(),
        *(
            Need(
                f"Give {each} a key of its own",
                False,
                "With it, the deployment fetches and confirms its own releases.",
                reverse("deployment-key", args=[each.id]),
            )
            for each in unkeyed
        ),
        *[
            Need(
                "Look at every face in the stored photos",
                False,
                f"Only the main face is known in {unread:,} of them. Run 'vestige reindex'.",
            )
        ]
        * bool(unread),
    ]


def for_a_conclusive_audit() -> list[Need]:
    people = Person.objects.filter(state=Person.State.ENROLLED).annotate(
        probes=Count("photos", filter=Q(photos__use=Use.HOLDOUT)),
        references=Count("photos", filter=Q(photos__use=Use.REFERENCE)),
    )
    counts = list(people.values_list("id", "probes", "references"))
    probes = {person: held for person, held, references in counts if not references}
    strangers = sum(references > MIN_PROBES for _, _, references in counts)
    tested = [held for held in probes.values() if held]
    needs, unsure = [], set()
    for model in RegisteredModel.objects.recognisers().order_by("name"):
        declared = memberships.of_everybody(model.live)
        # Only the test of a blocked template needs photos that the erasure never saw.
        if FACE_METHODS[model.usual_method].blocks:
            unsure |= {p for p in probes if declared.get(p, Status.UNKNOWN).may_hold}
        needs += _of_model(model, Counter(map(declared.get, probes))[Status.UNKNOWN])
    short = sum(probes[person] < MIN_PROBES for person in unsure)
    return [
        *needs,
        Need(
            "Add reference people",
            strangers >= MIN_REFERENCE_PEOPLE,
            f"The audit compares the person with people whom no model learnt from. It needs "
            f"{MIN_REFERENCE_PEOPLE} with {MIN_PROBES + 1} photos each, and has {strangers}.",
            reverse("import-references"),
        ),
        Need(
            "Hold back photos to show that others are unharmed",
            len(tested) > MIN_OTHER_PEOPLE and sum(tested) - max(tested) >= MIN_PROBES_OF_OTHERS,
            f"Beside the person's own, it needs {MIN_PROBES_OF_OTHERS} held-back photos of "
            f"{MIN_OTHER_PEOPLE} people. There are {sum(tested)} of {len(tested)}.",
            reverse("import-photos"),
        ),
        *[
            Need(
                f"Hold back {MIN_PROBES} photos of each person whom a model may have learnt from",
                not short,
                f"People with fewer: {short}. " * bool(short)
                + "You can also ask a person for more.",
                reverse("import-photos"),
            )
        ]
        * bool(unsure),
    ]


def _of_model(model: RegisteredModel, undeclared: int) -> list[Need]:
    return [
        Need(
            f"Declare who {model} was trained on",
            not undeclared and Person.objects.exists(),
            f"People not yet declared: {undeclared}. Each of them is treated as trained on."
            + " A version also holds what the one that it was trained from learnt, so declare "
            "that too." * model.versions.filter(origin="training", parent__isnull=False).exists(),
            reverse("model-declare", args=[model.id]),
        ),
        Need(
            f"Give {model} a base model",
            bool(model.base_sha256),
            "A model that never saw your people, such as the one that training began from. "
            "Without it, the test for traces of training is mostly inconclusive.",
            reverse("model-base", args=[model.id]),
        ),
    ]


def of_the_operator() -> list[Need]:
    return [
        Need(
            "Connect a mail server",
            settings.SENDS_MAIL,
            "Without VESTIGE_MAIL_URL the public form is closed, and notices are sent by hand.",
        ),
        Need(
            "Say whose holidays count",
            bool(settings.COUNTRY),
            f"VESTIGE_COUNTRY is {settings.COUNTRY or 'not set, so only weekends move a deadline'}"
            f". The time zone is {settings.TIME_ZONE}.",
        ),
        Need(
            "Sign with the organisation's own key",
            bool(settings.SIGNING_KEY),
            "Without VESTIGE_SIGNING_KEY, certificates say that their key was generated here.",
        ),
    ]
