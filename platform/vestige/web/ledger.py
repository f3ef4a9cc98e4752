from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from vestige.accounts.models import Duty
from vestige.core.errors import CorruptionError
from vestige.ledger.models import Entry
from vestige.recovery import checkpoints
from vestige.recovery.checkpoints import exported
from vestige.web.pages import page_of, signed_in


def ledger_page(request: HttpRequest) -> HttpResponse:
    signed_in(request, Duty.INSPECT_LEDGER)
    if request.method == "POST":
        try:
            sequence, _ = checkpoints.check()
        except CorruptionError as error:
            messages.error(request, f"The check failed. {error}")
        else:
            messages.success(request, f"The ledger is whole, from entry 1 to entry {sequence:,}.")
        return redirect("ledger")
    context = {
        "entries": page_of(request, Entry.objects.select_related("actor").order_by("-sequence")),
        "checkpoint": next(iter(checkpoints.read_all(last=1)), None),
        "key": checkpoints.public_key(),
    }
    return render(request, "settings/ledger.html", context)


@require_POST
def export(request: HttpRequest) -> HttpResponseBase:
    return exported(signed_in(request))
