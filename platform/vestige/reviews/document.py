"""An audit report for reading: inside the dashboard, or as one HTML file that needs nothing."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.template import Context, Engine

from audits.concept.report import ConceptReport, Grid
from audits.face import plots
from audits.face.report import FaceReport
from audits.findings import Result, required_by
from vestige.core.assets import STYLESHEET, TEMPLATE_FOLDER
from vestige.reviews.presentation import AS_RELEASED, KEY_UNDONE, FindingRow, finding_rows, verdict
from vestige.reviews.terms import OF_FACES, OF_GENERATORS, Explainer


@dataclass(frozen=True)
class Picture:
    address: str
    caption: str


def report_context(
    report: FaceReport, *, faces: Mapping[str, bytes], must_enrol_again: Sequence[str]
) -> dict[str, object]:
    def picture(plot: plots.Plot) -> Picture:
        return Picture(_embedded("image/svg+xml", plot.svg), plot.caption)

    def plots_of(row: FindingRow) -> list[Picture]:
        if row.name == "others_unharmed" and report.plots.nearest:
            return [picture(plots.nearest(report, row.after))]
        return [
            picture(plots.comparison(key, compared, row.after))
            for key, compared in sorted(report.plots.comparisons.items())
            if key.startswith(row.name)
        ]

    rows = finding_rows(report.findings, required_by(report.policy, report.findings))
    released, undone = (AS_RELEASED, KEY_UNDONE) if report.has_new_key else ("After", "After")
    times = {
        "before": "before the erasure",
        "after": "after the erasure" + ", with the new key undone" * report.has_new_key,
        "keyed": "after the erasure, as released, with the new key in place",
    }
    return {
        **_explained(report, [(row, plots_of(row)) for row in rows], Explainer(OF_FACES)),
        "released": released,
        "undone": undone,
        "cones": report.plots.cones.before.subject
        and picture(plots.cones(report.plots.cones, undone)),
        "faces": {times[when]: _embedded("image/png", png) for when, png in faces.items()},
        "must_enrol_again": must_enrol_again,
        "created": f"{report.created_at:%Y-%m-%d %H:%M %Z}",
        "threshold": f"{report.threshold:.4g}",
    }


def report_file(report: FaceReport) -> bytes:
    context = report_context(
        report, faces=report.semantic_residual.faces, must_enrol_again=report.must_enrol_again
    )
    return _as_file("report_file.html", context)


def concept_context(report: ConceptReport, grids: Mapping[str, Grid]) -> dict[str, object]:
    rows = finding_rows(report.findings, required_by(report.policy, report.findings))
    shown = [
        (label, _embedded("image/png", grid.before), _embedded("image/png", grid.after))
        for label, grid in grids.items()
    ]
    explained = _explained(report, [(row, []) for row in rows], Explainer(OF_GENERATORS))
    return {**explained, "grids": shown}


def _explained(
    report: FaceReport | ConceptReport,
    findings: Sequence[tuple[FindingRow, list[Picture]]],
    terms: Explainer,
) -> dict[str, object]:
    """In the order of the page: the claims, then each finding's words, and its figures."""
    findings = sorted(findings, key=lambda shown: shown[0].finding.result is Result.NOT_APPLICABLE)
    rows = [row for row, _ in findings]
    return {
        "content": report,
        "verdict": verdict(report.result, rows),
        "failed": [row for row in rows if row.finding.result is Result.FAIL],
        "claim_terms": terms.new_in(*(f"{r.finding.verdict} {r.title} {r.claim}" for r in rows)),
        "findings": [
            (
                row,
                drawn,
                terms.new_in(row.finding.summary, *(plot.caption for plot in drawn)),
                terms.new_in(*(f"{f.label} interval sample" for f in row.finding.figures.values())),
            )
            for row, drawn in findings
        ],
    }


def concept_report_file(report: ConceptReport) -> bytes:
    return _as_file("concept_report_file.html", concept_context(report, report.grids))


def _as_file(name: str, context: Mapping[str, object]) -> bytes:
    """It has an engine of its own, because `vestige audit` runs without an installation."""
    template = Engine(dirs=[str(TEMPLATE_FOLDER)]).get_template(name)
    styled = {**context, "stylesheet": STYLESHEET.read_text(encoding="utf-8")}
    return template.render(Context(styled, use_l10n=False, use_tz=False)).encode()


def _embedded(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
