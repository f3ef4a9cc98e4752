"""Rulings on the records that look like a request's person."""

from django.db import models

from vestige.gallery.identifiers import identifier_of
from vestige.gallery.models import Photo


class Lookalike(models.Model):
    """What a human made of a record that the search found. It goes when the person's data does."""

    class Verdict(models.TextChoices):
        SAME_PERSON = "same_person", "The same person: erase this record with theirs"
        SOME_PHOTOS = (
            "some_photos",
            "Someone else, but the ticked photos show the person: erase those",
        )
        SOMEONE_ELSE = "someone_else", "Someone else: leave the record alone"

    case = models.ForeignKey("cases.Case", on_delete=models.PROTECT, related_name="lookalikes")
    # Of a record, or of somebody in a training set, who is known there by their pseudonym.
    person_id = models.UUIDField()
    training_set = models.CharField(max_length=100, blank=True)
    pseudonym = models.CharField(max_length=64, blank=True)
    verdict = models.CharField(max_length=20, choices=Verdict)
    # The photos that the search had found, and those that the human ticked.
    photos = models.JSONField()
    misfiled = models.JSONField(default=list)
    # Ticked too, but the person's face is not their main one, so no model learnt it from them.
    in_background = models.JSONField(default=list)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["case", "person_id"], name="one_verdict_a_record")
        ]

    def __str__(self) -> str:
        return self.get_verdict_display()

    @property
    def identifier(self) -> str | None:
        return identifier_of(self.person_id)

    @property
    def ticked(self) -> list[str]:
        return [*self.misfiled, *self.in_background]

    @property
    def is_whole(self) -> bool:
        """Whether all of the record is the person's."""
        return self.verdict == Lookalike.Verdict.SAME_PERSON

    def their_photos(self) -> models.QuerySet[Photo]:
        """Those that show the request's person, and still lie in this record."""
        photos = Photo.objects.filter(person_id=self.person_id)
        return photos if self.is_whole else photos.filter(id__in=self.misfiled)
