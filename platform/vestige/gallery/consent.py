"""Nothing is taken in of somebody who was erased, or has asked to be, unless they agree anew."""

from vestige.cases.models import ErasureRequest
from vestige.errors import ErasedError
from vestige.gallery.models import Person


def check_not_erased(pseudonym: str, consent: str = "") -> None:
    requests = ErasureRequest.objects.filter(pseudonym=pseudonym)
    if not requests.exists():
        return
    if open_request := requests.open().first():
        raise ErasedError(f"They have asked to be erased, in {open_request.reference}.")
    if restricting := requests.filter(is_restricted=True).first():
        raise ErasedError(f"The use of their data is restricted, in {restricting.reference}.")
    has_returned = Person.objects.filter(pseudonym=pseudonym, state=Person.State.ENROLLED).exists()
    erasure = requests.erased().order_by("closed_at").last()
    if erasure and not (has_returned or consent.strip()):
        raise ErasedError(f"They were erased in {erasure.reference}, and have not consented anew.")
