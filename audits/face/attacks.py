"""The attack families of EDPB Opinion 28/2024, paragraph 55, and which ones an audit tried."""

from audits.face.lineup import Lineup
from audits.face.report import Attack, AttackStatus, Residual

_NO_LINEUP = "It was not tried, since this audit checks how the model was made."


def attacks(lineup: Lineup | None, residual: Residual) -> list[Attack]:
    """A test that lacked the evidence to find anything counts as not tested."""
    shortfall = lineup.shortfall if lineup else _NO_LINEUP
    ranked = "The tests for a trace of training, and for signs of the erasure, are such attacks."
    drawn = "A decoder that was shown to work tried to draw the person's face."
    is_decoded = residual.status == "measured"
    rows: dict[str, tuple[AttackStatus, str]] = {
        "Membership inference": ("not_tested", shortfall) if shortfall else ("tested", ranked),
        "Attribute inference": (
            "not_tested",
            "Nothing was tried. Any face model can give away age, sex or ethnicity.",
        ),
        "Exfiltration": ("not_tested", "That depends on how your systems are guarded."),
        "Regurgitation": (
            "not_applicable",
            "A face recogniser gives out numbers, and no pictures or text.",
        ),
        "Model inversion": ("not_tested", "Nothing was tried."),
        "Reconstruction": ("tested", drawn) if is_decoded else ("not_tested", residual.summary),
    }
    return [Attack(family=name, status=status, detail=why) for name, (status, why) in rows.items()]
