"""The platform's errors: the library's two, and its own."""

from unlearning.errors import InputError as InputError
from unlearning.errors import VestigeError as VestigeError


class UnknownSubjectError(InputError):
    """Nobody is enrolled under that identifier."""


class ConflictError(VestigeError):
    """The action does not fit the present state, perhaps because it was done already."""


class ErasedError(ConflictError):
    """The person was erased or has asked to be, so nothing of them may be taken in."""


class NearMissError(ConflictError):
    """An identifier is spelt almost like another, and a person must say whether they are one."""


class NotAllowedError(VestigeError):
    """This user may not do that."""


class CorruptionError(VestigeError):
    """Something stored is not what was written."""


class StorageError(VestigeError):
    """The bucket cannot be reached, or refuses. That says nothing of what is in it."""


def http_status(error: VestigeError) -> int:
    statuses = {InputError: 422, ConflictError: 409, NotAllowedError: 403, StorageError: 503}
    return next((status for kind, status in statuses.items() if isinstance(error, kind)), 500)
