"""An outcome in words: the same for page one, the letters, the public page and the dashboard."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from audits.concept.report import best_attack
from audits.findings import Result
from unlearning.methods import STILL_TELLS, Grade, method_named
from vestige.certificates import gaps
from vestige.certificates.stated_erasures import ErasedGenerator, ErasedRecogniser, Erasure
from vestige.certificates.statement import Statement, headline

_PRONOUNS = {
    True: {"you": "you", "your": "your"},
    False: {"you": "the person", "your": "the person's"},
}
_UNCONFIRMED = (
    "It was trained anew, but the test did not confirm that this was without {you}, so it counts "
    "only as adjusted."
)
_TRACES: dict[Result | None, str] = {
    Result.PASS: "Our test found a trace of {you} in the old version, and none in the new one.",
    Result.INCONCLUSIVE: "Our test for a trace of {you} in it could not conclude.",
}
_SINCE = {
    Grade.EXACT: "Since the certificate was issued, the model has been trained anew without "
    "{you}. Every copy on record has been replaced by one that never learnt from {you}.",
    Grade.DECLARED: "Since the certificate was issued, the adjusted model and every copy on record "
    "have been replaced. The organisation declares that the new version never learnt from {you}. "
    "That was not tested.",
    Grade.ADJUSTED: "A model that is now in use or kept was only adjusted, and not rebuilt without "
    f"{{you}}. {STILL_TELLS}",
}


@dataclass(frozen=True)
class Line:
    text: str
    # Of the finding that it is about, if any.
    result: Result | None = None


@dataclass(frozen=True)
class Outcome:
    """`grade` is the present one, which may not be that of the statement."""

    statement: Statement
    grade: Grade
    doubts: Sequence[str] = ()
    is_to_the_person: bool = False

    @property
    def headline(self) -> str:
        return headline(
            self.grade,
            has_exceptions=self.statement.has_exceptions,
            is_data_left=self.statement.is_data_left,
            is_doubted=bool(self.doubts),
            is_to_the_person=self.is_to_the_person,
        )

    @property
    def tone(self) -> str:
        """The stylesheet's name for red, amber, blue or green."""
        if self.statement.failed:
            return "trouble"
        if self.doubts or self.statement.has_exceptions or self.statement.is_data_left:
            return "caution"
        return "good" if self.grade is Grade.EXACT else "next"

    @property
    def lines(self) -> list[Line]:
        """All that qualifies the headline."""
        is_as_issued = self.grade is self.statement.grade
        limits = self._on_models() if is_as_issued else [self.news]
        return [*map(Line, limits), *self._on_tests(), *map(Line, (*self.gaps, *self.doubts))]

    @property
    def gaps(self) -> list[str]:
        """Where something of the person may be left, by what was on record at the signing."""
        return list(gaps.of(self.statement, **_PRONOUNS[self.is_to_the_person]))

    @property
    def news(self) -> str:
        """Why the grade is no longer that of the statement."""
        return self._said(_SINCE[self.grade])

    def _on_models(self) -> Iterator[str]:
        erasures = {erasure.name: erasure for erasure in self.statement.erasures}
        for name, grade in self.statement.grades.items():
            if grade is Grade.ADJUSTED:
                yield f"“{name}”: {self._on_adjusted(erasures.get(name))}"
            elif grade is Grade.DECLARED:
                said = "The organisation declares that its new version never learnt from {you}."
                traces = (d.trace for d in self.statement.declarations if d.model == name)
                said += f" {_TRACES.get(next(filter(None, traces), None), 'That was not tested.')}"
                yield f"“{name}” was replaced. {self._said(said)}"

    def _on_adjusted(self, erasure: Erasure | None) -> str:
        if erasure and erasure.is_unconfirmed_retraining:
            return self._said(_UNCONFIRMED)
        if erasure is None or (method := method_named(erasure.method)).grade is Grade.EXACT:
            said = "It comes from a version that was only adjusted, after an earlier request."
            return self._said(f"{said} {STILL_TELLS}")
        if isinstance(erasure, ErasedGenerator):
            whom = self._said("{you}") if erasure.kind == "person" else erasure.what
            return f"{method.leaves.format(you=whom)} {best_attack(erasure.findings, whom)}"
        assert isinstance(erasure, ErasedRecogniser)
        said = method.leaves
        if missed := erasure.photos_missed:
            said += f" Training photos of {{you}} that could not be read to adjust it: {missed}."
        if self.statement.late_training_sets:
            said += " Training photos of {you} were found only afterwards, too late to adjust it."
        return self._said(said)

    def _on_tests(self) -> Iterator[Line]:
        for row in self.statement.rows:
            if (result := row.finding.result) is Result.FAIL:
                aside = "" if row.required else ", which the policy does not require"
                yield Line(f"This claim failed its test{row.scope}{aside}: “{row.claim}”", result)
            elif row.required and result is Result.INCONCLUSIVE:
                yield Line(f"This claim could not be confirmed{row.scope}: “{row.claim}”", result)

    def _said(self, sentence: str) -> str:
        return sentence.format(**_PRONOUNS[self.is_to_the_person])
