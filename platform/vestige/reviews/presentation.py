"""Findings in the order and words in which pages, the certificate and the terminal show them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from audits.findings import (
    CLAIMS,
    CONCEPT_CLAIMS,
    CONCEPT_TITLES,
    KEYED_CLAIMS,
    TITLES,
    Finding,
    Result,
)

# With a new key, one model both matches old templates and does not. So each figure says which.
AS_RELEASED, KEY_UNDONE = "After, as released", "After, with the new key undone"
_AFTER_A_KEY = {
    "unlinked": "After, if the template were migrated",
    "revoked": "After, with templates not migrated",
    "others_unharmed": "After, with migrated templates",
}


@dataclass(frozen=True)
class FindingRow:
    """`after` heads what was measured after the erasure."""

    name: str
    title: str
    claim: str
    finding: Finding
    required: bool
    model: str = ""
    after: str = "After"

    @property
    def scope(self) -> str:
        return f" for “{self.model}”" if self.model else ""

    @property
    def lead(self) -> str:
        """What stands before the claim."""
        return "Not claimed" if self.finding.result is Result.NOT_APPLICABLE else "Claim"


def finding_rows(
    findings: Mapping[str, Finding], required: Collection[str], model: str = ""
) -> list[FindingRow]:
    has_key, is_concept = "revoked" in findings, "not_generated" in findings
    claims = CONCEPT_CLAIMS if is_concept else KEYED_CLAIMS if has_key else CLAIMS
    return [
        FindingRow(
            name=name,
            title=title,
            claim=findings[name].claim or claims[name],
            finding=findings[name],
            required=name in required,
            model=model,
            after=_AFTER_A_KEY.get(name, AS_RELEASED) if has_key else "After",
        )
        for name, title in (CONCEPT_TITLES if is_concept else TITLES).items()
        if name in findings
    ]


def verdict(result: Result, rows: Sequence[FindingRow]) -> str:
    """An audit's result in one sentence, which passes over no failure."""
    failed = [row for row in rows if row.finding.result is Result.FAIL]
    said = {
        Result.PASS: "Every required finding passed",
        Result.FAIL: "A required finding failed",
    }.get(result, "Evidence for a required finding is missing")
    if result is Result.FAIL or not failed:
        return said
    others = "one that is" if len(failed) == 1 else f"{len(failed)} that are"
    return f"{said}, {'but' if result is Result.PASS else 'and'} {others} not required failed"
