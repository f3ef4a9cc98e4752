"""Progress and findings in a terminal, or in a log."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from audits.concept.report import ConceptReport
from audits.face.report import FaceReport
from audits.findings import Figure, Finding, Result, required_by
from unlearning.progress import Progress
from vestige.core.exit_codes import Exit
from vestige.reviews.presentation import AS_RELEASED, KEY_UNDONE, FindingRow, finding_rows, verdict

if TYPE_CHECKING:
    from vestige.certificates.statement import Statement

_COLOURS = {Result.PASS: "green", Result.FAIL: "red"}
# A title, what was measured after the erasure, and the figures.
_Section = tuple[str, str, Mapping[str, Figure]]


def console(*, stderr: bool = False) -> Console:
    """Text from users and files is printed as it is, never read as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A live bar on a terminal; elsewhere, a line for each quarter of a stage."""
    errors = console(stderr=True)
    columns = (bars.TextColumn("  {task.description}"), bars.BarColumn(), bars.TaskProgressColumn())
    bar = bars.Progress(*columns, console=errors, transient=True)
    task = bar.add_task("Starting")
    printed: set[tuple[str, int]] = set()

    def show(stage: str, done: float) -> None:
        bar.update(task, description=stage, completed=100 * done)
        if not errors.is_terminal and (mark := (stage, int(4 * done))) not in printed:
            printed.add(mark)
            errors.print(f"  {stage}: {done:.0%}")

    if errors.is_terminal:
        bar.start()
    try:
        yield show
    finally:
        if errors.is_terminal:
            bar.stop()


def printable(text: str) -> str:
    """A file's escape codes must not reach the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def print_rows(rows: Sequence[Mapping[str, object]]) -> None:
    table = Table(*(Column(name.capitalize(), overflow="fold") for name in rows[0]), box=None)
    for row in rows:
        table.add_row(*(Text(printable(str(value))) for value in row.values()))
    console().print(table)


def print_face_report(report: FaceReport) -> None:
    residual = report.semantic_residual
    released, undone = (AS_RELEASED, KEY_UNDONE) if report.has_new_key else ("After", "After")
    _print_audit(
        report,
        "",
        ("Recognition after a fresh enrolment", released, report.verification),
        ("Class drift: how well photos stay where they were", undone, report.class_drift),
        ("Drawing their face (Semantic Residual)", "After", residual.figures),
    )
    lines = [f"Can their face still be drawn? {residual.answer} {residual.summary}"]
    if untested := [a.aim.lower() for a in report.attacks if a.status == "not_tested"]:
        lines.append(f"Attacks not tested: {'; '.join(untested)}.")
    if report.must_enrol_again:
        lines.append(f"Must enrol again: {', '.join(report.must_enrol_again)}")
    if report.lookalikes:
        lines.append(f"Look for photos of the person under: {', '.join(report.lookalikes)}")
    _print_list([*lines, *report.notes, *report.limits])


def print_concept_report(report: ConceptReport) -> None:
    _print_audit(report, report.best_attack)
    absent = [f"Not run: {name}. {why}" for name, why in report.judges_not_run.items()]
    judge = f"Judge: {report.judge or 'none'}."
    _print_list([judge, *absent, *report.notes, *report.limits])


def _print_audit(report: FaceReport | ConceptReport, foreword: str, *further: _Section) -> None:
    rows = finding_rows(report.findings, required_by(report.policy, report.findings))
    result = f"Result under the policy '{report.policy}': {report.result}."
    console().print(f"{result} {verdict(report.result, rows)}.", style="bold", soft_wrap=True)
    console().print(foreword + "\n" * bool(foreword), soft_wrap=True)
    _print_verdicts(rows)
    _print_figures([*((row.title, row.after, row.finding.figures) for row in rows), *further])


def _print_list(lines: Sequence[str]) -> None:
    console().print("", *(f"- {line}" for line in lines), sep="\n", soft_wrap=True)


def print_findings(findings: Mapping[str, Finding], required: Collection[str]) -> None:
    _print_verdicts(finding_rows(findings, required))


def print_statement(statement: "Statement") -> None:
    _print_verdicts(statement.rows)


def _print_verdicts(rows: Sequence[FindingRow]) -> None:
    table = Table(Column(max_width=20), box=None, show_header=False)
    for row in rows:
        result = Text(row.finding.verdict, style=_COLOURS.get(row.finding.result, "yellow"))
        aside = "" if row.required else " (Not required by the policy.)"
        title = Text.assemble(printable(row.title + row.scope), (f"\n{row.name}", "dim"))
        table.add_row(title, result, row.finding.summary + aside)
    console().print(table)


def _print_figures(sections: Sequence[_Section]) -> None:
    table = Table("", "Before", "After", "95% interval", "Sample", box=None)
    for title, after, figures in sections:
        if figures:
            table.add_row(f"\n{title}" + f" ({after.lower()})" * (after != "After"), style="bold")
        for f in figures.values():
            table.add_row(f.label, f.shown_before, f.shown, f.shown_interval, str(f.sample or ""))
    console().print(table)


def warned(warnings: Sequence[str]) -> Exit:
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    return Exit.FAILED if warnings else Exit.DONE


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def print_comparison(figures: Iterable[Figure]) -> None:
    for figure in figures:
        print(f"  {figure.label}: {figure.shown}, and {figure.shown_before} at present")
