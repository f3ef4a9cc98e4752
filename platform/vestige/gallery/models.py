"""These rows hold no name, photo or vector. All that lives in the vault and the vector store."""

import uuid

from django.db import models

from unlearning.face.people import Use


class Person(models.Model):
    class State(models.TextChoices):
        ENROLLING = "enrolling"
        ENROLLED = "enrolled"
        RESTRICTED = "restricted"
        SEALED = "sealed"
        DESTROYING = "destroying"

    # Whom no approved request is erasing.
    UNSEALED = (State.ENROLLED, State.RESTRICTED)
    # Whose photos the search for a second enrolment must see.
    SEARCHABLE = (State.ENROLLED, State.RESTRICTED, State.SEALED)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    pseudonym = models.CharField(max_length=64, unique=True)
    state = models.CharField(max_length=20, choices=State, default=State.ENROLLING)
    # The request for whose sake alone it exists, since they were never enrolled here.
    opened_for = models.UUIDField(null=True, db_index=True)

    def __str__(self) -> str:
        return str(self.id)


class SiteMember(models.Model):
    """Somebody with no such row, or with one that names no site, may be at any site."""

    person = models.ForeignKey(Person, on_delete=models.CASCADE, related_name="sites")
    site = models.CharField(max_length=100, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["site", "person"], name="once_a_site")]

    def __str__(self) -> str:
        return self.site


class Attendance(models.Model):
    """What one site's systems, or those of none, last reported of somebody."""

    person = models.ForeignKey(Person, on_delete=models.CASCADE, related_name="attendance")
    site = models.CharField(max_length=100, blank=True)
    left_on = models.DateField(null=True)
    last_visit = models.DateField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["person", "site"], name="one_report_a_site")]

    def __str__(self) -> str:
        return self.site


class Photo(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    person = models.ForeignKey(Person, on_delete=models.CASCADE, related_name="photos")
    use = models.CharField(max_length=20, choices=[(use.value, use.value) for use in Use])
    # Release 0.1.0 described only a photo's main face.
    has_all_faces = models.BooleanField(default=False)
    # The `source_key` of the files that it was imported from. Null if that was not noted.
    source = models.CharField(max_length=64, blank=True, null=True)  # noqa: DJ001

    def __str__(self) -> str:
        return str(self.id)

    @property
    def vault_name(self) -> str:
        return f"photo-{self.id}"

    @property
    def description_name(self) -> str:
        return f"description-{self.id}"

    @property
    def file_names(self) -> tuple[str, str]:
        return self.vault_name, self.description_name
