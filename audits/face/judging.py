"""From evidence to findings. Each is worked out when it is first asked for."""

from collections.abc import Mapping
from functools import cached_property, partial

from audits.face import plot_data
from audits.face.drift import class_drift
from audits.face.evidence import Evidence
from audits.face.no_imprint import no_imprint
from audits.face.no_scar import Marks, marks, no_scar
from audits.face.no_trace import TraceTest, no_trace, read_traces
from audits.face.others_unharmed import others_unharmed
from audits.face.rates import verification
from audits.face.report import Comparison, Plots
from audits.face.retrained import Retraining, retrained
from audits.face.revoked import revoked
from audits.face.traces import Readings, Traces
from audits.face.unlinked import Link, links, not_claimed, unlinked
from audits.findings import FORGETTING_POLICIES, Figure, Finding


class Judgement:
    def __init__(
        self,
        evidence: Evidence,
        groups: Mapping[str, str] | None = None,
        retraining: Retraining | None = None,
        exact: Finding | None = None,
    ) -> None:
        """With the finding `exact`, no test is run that looks for a trace."""
        self.exact = exact
        self._evidence, self._groups, self._retraining = evidence, groups or {}, retraining

    @cached_property
    def unlinked(self) -> Finding:
        return unlinked(self._evidence, self._links)

    @cached_property
    def no_trace(self) -> Finding:
        return no_trace(self._evidence, self.readings)

    @cached_property
    def no_imprint(self) -> Finding:
        return no_imprint(self._evidence)

    @cached_property
    def retrained(self) -> Finding:
        return retrained(self._evidence, self._retraining)

    @cached_property
    def revoked(self) -> Finding:
        return revoked(self._evidence)

    @cached_property
    def no_scar(self) -> Finding:
        return no_scar(self._evidence, *self._marks, self.readings, self.verification)

    @cached_property
    def others_unharmed(self) -> Finding:
        return others_unharmed(self._evidence, self.verification, self._groups)

    def findings(self, policy: str) -> dict[str, Finding]:
        tests = ["exact"] if self.exact else ["no_trace", "no_imprint", "no_scar"]
        names = ["unlinked", *tests, "others_unharmed"]
        names += ["retrained"] * (policy == "retrained" or self._retraining is not None)
        names += ["revoked"] * (self._evidence.key is not None)
        found = {name: getattr(self, name) for name in names}
        if policy in FORGETTING_POLICIES:
            found["unlinked"] = not_claimed(self._evidence, self.unlinked)
        return found

    @cached_property
    def verification(self) -> dict[str, Figure]:
        return verification(self._evidence)

    @cached_property
    def traces(self) -> tuple[Traces, Traces]:
        return self.trace_test.before, self.trace_test.after(self._evidence.after)

    @cached_property
    def readings(self) -> Readings:
        return read_traces(self._evidence, self.traces)

    @cached_property
    def trace_test(self) -> TraceTest:
        return TraceTest(self._evidence.lineup, self._evidence.before, self._evidence.base)

    @property
    def class_drift(self) -> dict[str, Figure]:
        evidence = self._evidence
        retained = [person for person in evidence.probed_others if not person.is_reference]
        groups = {
            "subject": ("The person", [evidence.subject]),
            "nearest": ("The ten nearest people", evidence.nearest),
            "retained": ("All other enrolled people", retained),
        }
        return {
            name: figure
            for name, (label, people) in groups.items()
            if (figure := class_drift(label, evidence, people))
        }

    @property
    def plots(self) -> Plots:
        evidence, comparisons = self._evidence, {}
        compared = partial(plot_data.compared, evidence.lineup)
        if self._links and self._links[0].strangers:
            old, new = (plot_data.standing(link.score, link.strangers) for link in self._links)
            comparisons["unlinked"] = Comparison(before=old, after=new)
        if not self.exact and evidence.lineup.strangers:
            comparisons["no_trace"] = compared(*(model.scores for model in self.traces))
            comparisons["no_trace_copies"] = compared(*self.readings.highest)
            comparisons["no_scar"] = compared(*(model.scores for model in self._marks))
            comparisons["no_scar_low"] = compared(*self.readings.lowest)
        return Plots(
            comparisons=comparisons,
            cones=plot_data.cones(evidence),
            nearest=plot_data.neighbours(evidence),
        )

    @cached_property
    def _links(self) -> tuple[Link, Link] | None:
        return links(self._evidence)

    @cached_property
    def _marks(self) -> tuple[Marks, Marks]:
        evidence = self._evidence
        return marks(evidence, evidence.before), marks(evidence, evidence.after)
