"""Findings in the order and words in which pages, the certificate and the terminal show them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from audits.findings import CLAIMS, CONCEPT_CLAIMS, POLICIES, Finding, Result

if TYPE_CHECKING:
    from vestige.certificates.statement import Statement


@dataclass(frozen=True)
class FindingRow:
    name: str
    claim: str
    finding: Finding
    required: bool
    generator: str = ""

    @property
    def scope(self) -> str:
        return f" for “{self.generator}”" if self.generator else ""


def finding_rows(
    findings: Mapping[str, Finding], required: Collection[str], generator: str = ""
) -> list[FindingRow]:
    return [
        FindingRow(name, claim, findings[name], name in required, generator)
        for name, claim in (CONCEPT_CLAIMS if "not_generated" in findings else CLAIMS).items()
        if name in findings
    ]


def statement_rows(statement: "Statement") -> list[FindingRow]:
    rows = finding_rows(statement.findings, statement.required)
    for generator in statement.erased_generators:
        rows += finding_rows(generator.findings, POLICIES[generator.policy], generator.name)
    return rows


def failed_rows(statement: "Statement") -> list[FindingRow]:
    """Page one prints each of them in red, whether or not the policy requires it."""
    return [row for row in statement_rows(statement) if row.finding.result is Result.FAIL]
