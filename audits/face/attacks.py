"""The attack families of EDPB Opinion 28/2024, paragraph 55, and which ones an audit tried."""

from typing import Literal

from audits.face.lineup import Lineup
from audits.face.report import Attack, Residual


def attacks(lineup: Lineup, residual: Residual) -> list[Attack]:
    """A test that lacked the evidence to find anything counts as not tested."""
    decoded = residual.status == "measured"

    def tried(family: str, tested: bool, how: str, why_not: str) -> Attack:
        status: Literal["tested", "not_tested"] = "tested" if tested else "not_tested"
        return Attack(family=family, status=status, detail=how if tested else why_not)

    return [
        tried(
            "Membership inference",
            not lineup.shortfall,
            "By no_trace, which gives its power. no_scar asks the same of the erasure itself.",
            lineup.shortfall,
        ),
        Attack(
            family="Attribute inference",
            status="not_tested",
            detail="Nothing was tried. Any face embedding can show age, sex or ethnicity.",
        ),
        Attack(
            family="Exfiltration",
            status="not_tested",
            detail="Who can obtain the weights or the templates depends on the deployment.",
        ),
        Attack(
            family="Regurgitation",
            status="not_applicable",
            detail="A recogniser gives out embeddings, and no pictures or text.",
        ),
        Attack(
            family="Model inversion",
            status="not_tested",
            detail="No search was made for a face in the weights alone.",
        ),
        tried(
            "Reconstruction",
            decoded,
            "Faces were drawn from the person's embedding, by a decoder that passed its control.",
            residual.summary,
        ),
    ]
