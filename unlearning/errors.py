"""The errors that Vestige raises on purpose. Each message says what to do next."""

from pydantic import ValidationError


class VestigeError(Exception):
    """A failure that trying again unchanged will not mend."""


class InputError(VestigeError):
    """A file, an argument or a setting is unusable. Nothing was changed."""


class DivergedError(VestigeError):
    """Training left the range of finite numbers. No model was written."""


def described(error: ValidationError) -> str:
    return "; ".join(
        f"{fault['loc'][0]}: {fault['msg']}" if fault["loc"] else fault["msg"]
        for fault in error.errors()
    )
