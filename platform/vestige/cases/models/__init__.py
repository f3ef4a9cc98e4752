"""The tables of requests."""

from vestige.cases.models.case import (
    HELD_OR_RESTRICTED,
    REFERENCE_DIGITS,
    Case,
    Cases,
    Channel,
    NameWord,
    unused_id,
)
from vestige.cases.models.lookalike import Lookalike
from vestige.cases.models.task import Task
from vestige.cases.states import State

__all__ = [
    "HELD_OR_RESTRICTED",
    "REFERENCE_DIGITS",
    "Case",
    "Cases",
    "Channel",
    "Lookalike",
    "NameWord",
    "State",
    "Task",
    "unused_id",
]
