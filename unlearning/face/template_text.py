"""A template as JSON, pgvector and PostgreSQL's arrays write it."""

import math

from unlearning.errors import InputError


def parse_template(text: str) -> list[float]:
    bare = text.strip()
    try:
        numbers = [float(each) for each in bare[1:-1].split(",")]
    except ValueError:
        numbers = []
    if not (numbers and bare[0] + bare[-1] in ("[]", "{}") and all(map(math.isfinite, numbers))):
        raise InputError("A template is numbers in brackets, such as [0.12, -0.3, 0.07].")
    return numbers
