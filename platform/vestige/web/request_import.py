"""Import requests from a spreadsheet. The file stays in the browser between preview and filing."""

import hashlib

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from vestige.accounts.models import Duty
from vestige.core.errors import InputError
from vestige.core.forms import Page
from vestige.web.pages import done, signed_in
from vestige.workflow.casework.arrival.bulk_import import FILED
from vestige.workflow.casework.arrival.sent_tables import MOST_ROWS, ReadingForm, import_table


class TableForm(ReadingForm):
    field_order = ["file"]
    folded = ("date_order", "encoding")
    file = forms.FileField(
        label="Spreadsheet",
        help_text=f"A CSV or Excel file of up to {MOST_ROWS:,} rows. It needs the columns "
        "'subject' and 'received', and may have 'name', 'email', 'law' and 'country'.",
    )


def import_requests(request: HttpRequest) -> HttpResponse:
    actor, form = signed_in(request, Duty.HANDLE_REQUESTS), TableForm.of(request)
    page = Page(
        "Import requests",
        intro="For requests that came in somewhere else, so nobody is sent an acknowledgement.",
        button="Preview",
        back=reverse("case-list"),
    )
    context: dict[str, object] = {"page": page, "form": form}
    if form.is_valid():
        file: UploadedFile[bytes] = form.cleaned_data.pop("file")
        content, reading = file.read(), form.cleaned_data
        # Only what was previewed is filed. Another file, or another reading, is previewed first.
        seen = hashlib.sha256(repr(reading).encode() + content).hexdigest()
        is_confirmed = request.POST.get("previewed") == seen
        try:
            outcome = import_table(
                actor=actor,
                name=file.name or "",
                content=content,
                dry_run=not is_confirmed,
                **reading,
            )
        except InputError as error:
            form.add_error("file", str(error))
        else:
            if is_filed := is_confirmed and not outcome.is_blocked:
                done(request)
            count = sum(row.status == FILED for row in outcome.rows)
            # Those that need a look come first.
            context["rows"] = sorted(outcome.rows, key=lambda row: row.status == FILED)
            context |= {"outcome": outcome, "seen": seen, "is_filed": is_filed, "count": count}
    return render(request, "cases/import.html", context, status=400 if form.errors else 200)
