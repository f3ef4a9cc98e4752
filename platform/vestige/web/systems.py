from functools import partial
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from vestige.accounts.models import ApiKey, Duty
from vestige.connectors.forms import FORMS, SystemForm
from vestige.core.forms import Page
from vestige.intake.forms import ImportForm
from vestige.organisation.models import FILE_STORES, OutsideSystem, Site, Way
from vestige.web.pages import confirmation_page, form_page, signed_in
from vestige.workflow.access import systems
from vestige.workflow.enrolment import queueing


def system_list(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.WORD_NOTICES)
    page = Page(
        "Outside systems",
        button="Add the system",
        then=reverse("systems"),
        done="Each erasure now gets a task for that system.",
        template="settings/systems.html",
    )
    return form_page(
        request,
        page,
        SystemForm.of(request),
        partial(systems.add, actor=actor),
        systems=OutsideSystem.objects.exclude(way__in=FILE_STORES).order_by("name"),
        sites=Site.objects.order_by("name"),
        ways=list(map(Way, FORMS)),
    )


def instruct(request: HttpRequest, system_id: int) -> HttpResponse:
    actor = signed_in(request, Duty.WORD_NOTICES)
    system = get_object_or_404(OutsideSystem, pk=system_id, way=Way.STAFF)
    page = Page(f"Instructions for {system}", button="Save", back=reverse("systems"), done="Saved.")
    form = SystemForm.of(request, initial={"instructions": system.instructions})
    form.fields = {"instructions": form.fields["instructions"]}
    return form_page(request, page, form, partial(systems.instruct, actor=actor, system=system))


def connect(request: HttpRequest, way: str) -> HttpResponse:
    actor = signed_in(request, Duty.ADMINISTER)
    if way not in FORMS:
        raise Http404
    page = Page(
        f"Connect a system: {Way(way).label}",
        intro="Vestige tries the connection first, so its host must be allowed. From then on, each "
        "approval deletes the person there. To change a system's settings, give its name again.",
        button="Connect",
        back=reverse("systems"),
        done="It answered, and is connected.",
    )
    act = partial(systems.connect, actor=actor, way=way)
    return form_page(request, page, FORMS[way].of(request), act)


def remove(request: HttpRequest, system_id: int) -> HttpResponse:
    actor = signed_in(request, Duty.WORD_NOTICES)
    system = get_object_or_404(OutsideSystem, pk=system_id)
    keys = len(ApiKey.objects.of_system(system.name))
    page = Page(
        f"Remove {system}",
        button="Remove the system",
        back=reverse("systems"),
        warning="Later erasures will be certified without anybody looking there."
        + f" Its API keys ({keys}) stop working at once, and for good." * bool(keys),
        done="Removed.",
    )
    return confirmation_page(request, page, systems.remove, actor=actor, system=system)


def import_people(request: HttpRequest, system_id: int) -> HttpResponse:
    actor = signed_in(request, Duty.MANAGE_MODELS)
    system = get_object_or_404(OutsideSystem, pk=system_id, way=Way.COMPREFACE)

    def act(**answers: Any) -> HttpResponse:
        return redirect(queueing.import_from(actor=actor, system=system, **answers))

    page = Page(
        f"Import people from {system}",
        intro="Each subject is enrolled under its name there. Nothing there is changed, and "
        "importing again adds only what is new.",
        button="Import",
        back=reverse("models"),
    )
    return form_page(request, page, ImportForm.of(request), act)
