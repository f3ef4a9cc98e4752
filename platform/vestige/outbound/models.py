from django.db import models


class AllowedHost(models.Model):
    """A scheme, a host and a port, as in https://doors.example.org:8443."""

    origin = models.CharField(max_length=300, unique=True)

    def __str__(self) -> str:
        return self.origin
