"""The attack families of EDPB Opinion 28/2024, paragraph 55, and which ones an audit tried."""

from typing import Literal

from audits.face.lineup import Lineup
from audits.face.report import Attack, Residual

_NO_LINEUP = "It was not tried, since this audit checks how the model was made."


def attacks(lineup: Lineup | None, residual: Residual) -> list[Attack]:
    """A test that lacked the evidence to find anything counts as not tested."""
    shortfall = lineup.shortfall if lineup else _NO_LINEUP
    decoded = residual.status == "measured"

    def tried(family: str, tested: bool, how: str, why_not: str) -> Attack:
        status: Literal["tested", "not_tested"] = "tested" if tested else "not_tested"
        return Attack(family=family, status=status, detail=how if tested else why_not)

    return [
        tried(
            "Membership inference",
            not shortfall,
            "The tests for a trace of training, and for signs of the erasure, are such attacks.",
            shortfall,
        ),
        Attack(
            family="Attribute inference",
            status="not_tested",
            detail="Nothing was tried. Any face model can give away age, sex or ethnicity.",
        ),
        Attack(
            family="Exfiltration",
            status="not_tested",
            detail="That depends on how your systems are guarded.",
        ),
        Attack(
            family="Regurgitation",
            status="not_applicable",
            detail="A face recogniser gives out numbers, and no pictures or text.",
        ),
        Attack(
            family="Model inversion",
            status="not_tested",
            detail="Nothing was tried.",
        ),
        tried(
            "Reconstruction",
            decoded,
            "A decoder that was shown to work tried to draw the person's face.",
            residual.summary,
        ),
    ]
