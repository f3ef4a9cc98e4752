"""Gather a version's dossier from the record."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from django.db.models import Count, Max, Q
from django.http import HttpResponseBase

from vestige.cases import exclusions
from vestige.certificates.manifests import DeclaredList, Dossier, Recipient, Release, Source, Trial
from vestige.core.downloads import download
from vestige.provenance.models import Erasure, TrainingList
from vestige.provenance.queries import record_of
from vestige.provenance.record import Making
from vestige.registry.models import ModelVersion
from vestige.reviews.models import AuditReport
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.registry import releases

# EDPB Opinion 28/2024, paragraph 55.
_ATTACKS = (
    *("Membership inference", "Attribute inference", "Exfiltration", "Regurgitation"),
    *("Model inversion", "Reconstruction"),
)
_ONE_BY_ONE = "Declared for one person at a time. Those citations may name them, and are left out"


def of(version: ModelVersion) -> Release:
    record = record_of()
    ancestry = record.ancestry(version.sha256)
    own = {each.sha256 for each in (version, *version.ancestors())}
    starts = (
        Source(sha256=parent, how=making)
        for weights in ancestry
        for parent, making in record.parents(weights) * (weights in own)
        if (parent and parent not in own) or making is Making.SCRATCH
    )
    reports = list(AuditReport.objects.accepted().filter(candidate=version))
    findings = defaultdict[str, Counter[str]](Counter)
    for name, finding in (item for report in reports for item in report.content.findings.items()):
        findings[name][finding.result] += 1
    dossier = Dossier(
        began_from=list(dict.fromkeys(starts)),
        training_sets=[s.name for s in TrainingSet.all() if set(s.details.trained) & set(ancestry)],
        lists=list(_lists(ancestry)),
        erasures=_erasures(version),
        findings={name: dict(results) for name, results in findings.items()},
        attacks=[_trial(family, reports) for family in _ATTACKS],
        recipients=[
            Recipient(name=r.deployment.name, kind=r.deployment.kind, sha256=r.sha256, at=r.at)
            for r in version.receipts.select_related("deployment").order_by("at")
        ],
    )
    return Release(**releases.described(version), dossier=dossier)


def as_download(version: ModelVersion) -> HttpResponseBase:
    name = f"dossier-v{version.number}.json"
    return download([releases.signed(of(version))], name, "application/octet-stream")


def _lists(ancestry: Sequence[str]) -> Iterator[DeclaredList]:
    fields = ("source", "declared_by__role", "is_complete")
    lists = TrainingList.objects.filter(weights__in=ancestry).values_list(*fields).order_by(*fields)
    trained = Count("rows__pseudonym", distinct=True, filter=Q(rows__is_trained=True))
    single = []
    for source, role, is_complete, named, people, at in lists.annotate(
        Count("rows__pseudonym", distinct=True), people=trained, at_last=Max("at")
    ):
        by = role or "a command, a system or Vestige itself"
        if is_complete or named > 1:
            said = {"source": source, "declared_by": by, "is_complete": is_complete}
            yield DeclaredList(**said, people_trained_on=people, last_at=at)
        else:
            single.append((people, at))
    if single:
        counts, times = zip(*single, strict=True)
        said = {"source": _ONE_BY_ONE, "declared_by": "several", "is_complete": False}
        yield DeclaredList(**said, people_trained_on=sum(counts), last_at=max(times))


def _erasures(version: ModelVersion) -> dict[str, int]:
    """Of those who were erased or replaced out of any model, and whom this model once held."""
    touched = Q(pseudonym__in=Erasure.objects.values("strand")) | Q(replace_by__isnull=False)
    cases = exclusions.erased_from(version.model).filter(touched)
    record, grades = record_of(*(case.pseudonym for case in cases)), Counter[str]()
    earlier = version.model.versions.filter(number__lte=version.number)
    hashes = list(earlier.order_by("number").values_list("sha256", flat=True))
    for case in cases:
        membership = partial(record.membership, pseudonym=case.pseudonym, erased_at=case.closed_at)
        if any(membership(weights).may_hold for weights in hashes):
            now = membership(version.sha256)
            grades["may_hold" if now.may_hold else now.grade] += 1
    return dict(grades)


def _trial(family: str, reports: Sequence[AuditReport]) -> Trial:
    tried = (each for report in reports for each in report.body.get("attacks", ()))
    statuses = Counter(each["status"] for each in tried if each["family"] == family)
    if count := statuses["tested"]:
        return Trial(family=family, status="tested", audits=count)
    status = "not_applicable" if set(statuses) == {"not_applicable"} else "not_tested"
    return Trial.model_validate({"family": family, "status": status, "audits": 0})
