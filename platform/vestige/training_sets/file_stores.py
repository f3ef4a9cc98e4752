"""An outside system that is a place with files: a training set, or a folder of checkpoints."""

from typing import ClassVar, Generic, Self, TypeVar

from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from pydantic import BaseModel

from vestige.organisation.models import OutsideSystem, Way

_Details = TypeVar("_Details", bound=BaseModel)


class FileStore(Generic[_Details]):
    way: ClassVar[Way]
    shape: type[_Details]

    def __init__(self, system: OutsideSystem) -> None:
        self.system, self.name = system, system.name
        self.details = self.shape.model_validate(system.details)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def systems(cls) -> QuerySet[OutsideSystem]:
        return OutsideSystem.objects.filter(way=cls.way).order_by("name")

    @classmethod
    def all(cls) -> list[Self]:
        return list(map(cls, cls.systems()))

    @classmethod
    def named(cls, name: str) -> Self | None:
        return next(map(cls, cls.systems().filter(name=name)), None)

    @classmethod
    def get_or_404(cls, number: int) -> Self:
        return cls(get_object_or_404(cls.systems(), pk=number))

    @transaction.atomic
    def note(self, **changes: object) -> None:
        """Whatever else was noted meanwhile stays."""
        row = OutsideSystem.objects.filter(pk=self.system.pk)
        for system in row.select_for_update():
            self.details = self.shape.model_validate(system.details)
        self.details = self.details.model_copy(update=changes)
        row.update(details=self.details.model_dump(mode="json"))
