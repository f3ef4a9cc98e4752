"""The pages of sites."""

from functools import partial

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from vestige.accounts.models import ApiKey, Duty, Role
from vestige.core.forms import Choice, Page
from vestige.gallery.identifiers import identifier_of
from vestige.gallery.models import Person
from vestige.organisation.forms import NewSiteForm, PlacementForm
from vestige.organisation.models import FILE_STORES, OutsideSystem, Site
from vestige.registry.models import Deployment
from vestige.web.pages import confirmation_page, form_page, page_of, signed_in
from vestige.workflow.access import sites


def add(request: HttpRequest) -> HttpResponse:
    actor = signed_in(request, Duty.ADMINISTER)
    page = Page(
        "Add a site",
        intro="A site's systems hear only of the people who are on record there, or at no site.",
        button="Add the site",
        back=reverse("systems"),
        done="Added.",
    )
    return form_page(request, page, NewSiteForm.of(request), partial(sites.add, actor=actor))


def place(request: HttpRequest) -> HttpResponse:
    actor, form = signed_in(request, Duty.ADMINISTER), PlacementForm.of(request)
    held = (
        OutsideSystem.objects.exclude(way__in=FILE_STORES),
        Deployment.objects.filter(retired_at=None),
    )
    keys = ApiKey.objects.usable().filter(user__role=Role.SYSTEM).select_related("user")
    keyed = {key.user.name for key in keys if not key.is_for_releases}
    names = sorted({each.name for rows in held for each in rows} | keyed)
    form.fields["system"] = Choice(label="System or deployment", choices={n: n for n in names})
    page = Page(
        "Put a system at a site",
        intro="It is then not told to erase people who are on record only at other sites. Its API "
        "keys are limited to that site for good.",
        button="Save",
        back=reverse("systems"),
        done="Saved.",
    )
    return form_page(request, page, form, partial(sites.place, actor=actor))


@require_safe
def detail(request: HttpRequest, name: str) -> HttpResponse:
    """Its people, each with all their sites."""
    signed_in(request, Duty.WORD_NOTICES)
    site = get_object_or_404(Site, pk=name)
    people = Person.objects.filter(sites__site=site.name).order_by("id").prefetch_related("sites")
    page = page_of(request, people)
    rows = [(identifier_of(person.id), person.sites.all()) for person in page]
    return render(request, "settings/site.html", {"site": site, "page": page, "people": rows})


def rename(request: HttpRequest, name: str) -> HttpResponse:
    actor, site = signed_in(request, Duty.ADMINISTER), get_object_or_404(Site, pk=name)
    page = Page(
        f"Rename {site}",
        intro="Its people, systems and keys stay. Programs that name it must use the new name.",
        button="Rename it",
        back=reverse("site", args=[name]),
        then=reverse("systems"),
        done="Renamed.",
    )
    form = NewSiteForm.of(request, initial={"name": site.name})
    return form_page(request, page, form, partial(sites.rename, actor=actor, site=site.name))


def remove(request: HttpRequest, name: str) -> HttpResponse:
    actor, site = signed_in(request, Duty.ADMINISTER), get_object_or_404(Site, pk=name)
    people = Person.objects.filter(sites__site=site.name).count()
    page = Page(
        f"Remove {site}",
        button="Remove the site",
        back=reverse("site", args=[name]),
        then=reverse("systems"),
        warning=f"People who are on record there: {people:,}. They stay enrolled. Every site's "
        "systems will hear of the erasure of any who have no other site.",
        done="Removed.",
    )
    return confirmation_page(request, page, sites.remove, actor=actor, site=site.name)
