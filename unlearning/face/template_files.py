"""Migrate a file of templates to a new key, and give it back in the form that it came in."""

import io
import json
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from unlearning.errors import InputError
from unlearning.face.keys import ModelKey

_FORMS = (
    "Give a .npy array with a template in each row, or JSON: a list of templates, or an object "
    "that gives each person one or several."
)


def migrated_file(content: bytes, key: ModelKey) -> tuple[bytes, int]:
    """Also returns the number of templates."""
    try:
        if content.startswith(np.lib.format.MAGIC_PREFIX):
            old = np.lib.format.read_array(io.BytesIO(content))
            if old.dtype.kind != "f":
                raise InputError("Those templates are not real numbers. Migrate unquantised ones.")
            np.save(file := io.BytesIO(), _migrated(old, key).astype(old.dtype))
            return file.getvalue(), old.size // len(key)
        held = json.loads(content, object_pairs_hook=_without_repeats)
        people = held if isinstance(held, dict) else {"": held}
        new = {person: _migrated(np.array(rows), key) for person, rows in people.items()}
    except (ValueError, MemoryError, RecursionError) as error:
        raise InputError(f"The templates cannot be read ({error}). {_FORMS}") from None
    lists = {person: rows.tolist() for person, rows in new.items()}
    written = json.dumps(lists if isinstance(held, dict) else lists[""])
    return written.encode(), sum(rows.size for rows in new.values()) // len(key)


def _migrated(templates: NDArray[np.generic], key: ModelKey) -> NDArray[np.float64]:
    if not templates.size:
        return templates.astype(np.float64)
    if not templates.ndim or templates.dtype.kind not in "fi":
        raise InputError(f"Something in the file is not a template. {_FORMS}")
    if templates.shape[-1] != len(key):
        raise InputError(
            f"The key is for templates of {len(key)} numbers, and one has {templates.shape[-1]}."
        )
    if not np.isfinite(rows := templates.astype(np.float64)).all():
        raise InputError("A template holds NaN or infinity.")
    return rows @ key


def _without_repeats(pairs: Sequence[tuple[str, object]]) -> dict[str, object]:
    if len(people := dict(pairs)) < len(pairs):
        raise InputError("The file names a person twice. Give them a list of templates instead.")
    return people
