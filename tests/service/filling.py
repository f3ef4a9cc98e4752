"""Fill in whatever forms a page has, and send each as a browser would."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier
from urllib.parse import urljoin

from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client
from django.utils import timezone
from lxml import html

from tests.service.steps import photos_of

ANSWERS = {
    "email": "new@example.org",
    "contact": "new@example.org",
    "password": "a few plain words",
    "username": "newcomer",
    "address": "doors.example.org",
    "until": str(timezone.localdate() + timedelta(9)),
}


class Filler:
    def __init__(self, cookies, answers):
        self.cookies, self.particular, self.answers = cookies, answers, ANSWERS | answers

    def _client(self):
        client = Client(SERVER_NAME="localhost", enforce_csrf_checks=True)
        client.cookies = self.cookies
        return client

    def forms_at(self, address):
        return self._forms(self._client().get(address), address)

    def _forms(self, response, address):
        is_page = response.get("Content-Type", "").startswith("text/html") and response.content
        forms = (
            html.fromstring(response.text).xpath("//main//form[@method='post']") if is_page else []
        )
        return [(urljoin(address, form.get("action", "")), self._filled(form)) for form in forms]

    def _filled(self, form):
        """What is there stays, and whatever is empty and needed gets a likely answer."""
        values = {}
        for empty in form.xpath(".//input[@type='radio' and @value='']"):
            # lxml would send it as "on".
            empty.xpath("ancestor::fieldset")[-1].drop_tree()
        for name, value in form.form_values():
            values.setdefault(name, []).append(value.strip())
        for field in form.xpath(".//input[@name] | .//textarea | .//button[@value]"):
            name, kind = field.get("name"), field.get("type")
            is_optional = form.xpath(f".//label[@for='{field.get('id')}']/span")
            if name in self.answers and (
                (kind != "hidden" and not is_optional) or name in self.particular
            ):
                values[name] = self.answers[name]
            elif any(values.get(name, ())) or is_optional or kind == "hidden":
                continue
            elif kind == "file":
                values[name] = photos_of("orl-21")[9]
            elif kind != "checkbox" or not field.xpath("ancestor::details"):
                values[name] = field.get("value", "on" if kind == "checkbox" else "Some words")
        return values

    def send(self, address, values, times=1):
        """Past any review page. Gives the last answer of each time."""
        together = Barrier(times)

        def send(_):
            data = {
                name: SimpleUploadedFile(name, value) if isinstance(value, bytes) else value
                for name, value in values.items()
            }
            together.wait()
            try:
                return self._client().post(address, data)
            finally:
                connection.close()

        with ThreadPoolExecutor(times) as browsers:
            answers = list(browsers.map(send, range(times)))
        for following, sent in (
            self._forms(answers[0], address) if answers[0].status_code == 200 else ()
        ):
            if ({"confirmed", "previewed"} & sent.keys()) - values.keys():
                return self.send(following, sent, times)
        return answers
