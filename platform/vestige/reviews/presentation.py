"""Findings in the order and words in which pages, the certificate and the terminal show them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from audits.findings import CLAIMS, CONCEPT_CLAIMS, Finding


@dataclass(frozen=True)
class FindingRow:
    name: str
    claim: str
    finding: Finding
    required: bool
    model: str = ""

    @property
    def scope(self) -> str:
        return f" for “{self.model}”" if self.model else ""


def finding_rows(
    findings: Mapping[str, Finding], required: Collection[str], model: str = ""
) -> list[FindingRow]:
    return [
        FindingRow(name, findings[name].claim or claim, findings[name], name in required, model)
        for name, claim in (CONCEPT_CLAIMS if "not_generated" in findings else CLAIMS).items()
        if name in findings
    ]
