from typing import Any

from rest_framework import serializers
from rest_framework.reverse import reverse

from vestige.cases.models import ErasureRequest, State
from vestige.certificates.models import Certificate
from vestige.gallery.identifiers import MAX_LENGTH


class NewRequest(serializers.Serializer[None]):
    subject = serializers.CharField(max_length=MAX_LENGTH)
    received = serializers.DateField(required=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        # A misspelt `received` would otherwise start the clock on the wrong day.
        if unknown := set(self.initial_data) - set(self.fields):
            raise serializers.ValidationError({name: ["No such field."] for name in unknown})
        return attrs


class Identifiers(serializers.Serializer[None]):
    identifiers = serializers.ListField(
        child=serializers.CharField(max_length=MAX_LENGTH), max_length=10_000
    )


class RequestStatus(serializers.ModelSerializer[ErasureRequest]):
    job = serializers.SerializerMethodField()
    pending = serializers.SerializerMethodField()
    certificate = serializers.SerializerMethodField()

    class Meta:
        model = ErasureRequest
        fields = [
            "id",
            "reference",
            "state",
            "regime",
            "received",
            "due",
            "job",
            "pending",
            "certificate",
        ]

    def get_job(self, case: ErasureRequest) -> dict[str, object] | None:
        job = case.jobs.last()
        if job is None:
            return None
        return {
            name: getattr(job, name) for name in ("kind", "state", "stage", "progress", "error")
        }

    def get_pending(self, case: ErasureRequest) -> dict[str, str] | None:
        if case.state != State.PENDING or not case.stores_finding:
            return None
        return {"remains": case.stores_finding["summary"], "until": str(case.pending_until)}

    def get_certificate(self, case: ErasureRequest) -> dict[str, str] | None:
        certificate = Certificate.objects.filter(case=case).first()
        if certificate is None:
            return None
        return {
            "opinion": certificate.opinion,
            "sha256": certificate.sha256,
            "url": reverse("api-certificate", [case.id], request=self.context["request"]),
        }
