"""Which judges sit, and which of them speaks for a concept."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from audits.concept.judges.base import Concept, Judge, Sees
from audits.concept.judges.clip import ClipJudge
from audits.concept.judges.faces import FaceJudge
from audits.concept.judges.imagenet import ImageNetJudge
from audits.concept.judges.testbed import DrawingJudge
from audits.concept.judges.vision_language import VisionLanguageJudge
from unlearning.concept.chat import Chat
from unlearning.concept.contexts import Kind
from unlearning.concept.model import ConceptModel
from unlearning.concept.testbed import cast, scenes
from unlearning.errors import InputError
from unlearning.face.orl_testbed import pretrained_model

_PHOTOS = 12


@dataclass(frozen=True)
class Panel:
    """`absent` says why each of the other judges is not run."""

    judges: Sequence[Judge]
    absent: dict[str, str] = field(default_factory=dict)

    def detector(self, concept: Concept) -> tuple[str, Sees] | None:
        """The first judge that can tell it, by name."""
        for judge in self.judges:
            if sees := judge.detector(concept):
                return judge.name, sees
        return None


def panel_for(
    model: ConceptModel, kind: Kind, *, clip: str = "", vision: Chat | None = None
) -> Panel:
    judges: list[Judge] = []
    absent = {}
    if model.origin.is_testbed:
        judges.append(DrawingJudge())
    elif kind is Kind.PERSON:
        judges.append(FaceJudge(pretrained_model()))
    elif kind is Kind.OBJECT:
        try:
            judges.append(ImageNetJudge())
        except InputError as error:
            absent[ImageNetJudge.name] = str(error)
    if vision:
        judges.append(VisionLanguageJudge(vision))
    else:
        absent[VisionLanguageJudge.name] = "None was named."
    if clip:
        judges.append(ClipJudge(clip))
    else:
        absent[ClipJudge.name] = "None was named."
    return Panel(judges, absent)


def with_photos(model: ConceptModel, concept: Concept) -> Concept:
    """The testbed's people come with their own."""
    if concept.photos or not (model.origin.is_testbed and (member := cast.named(concept.name))):
        return concept
    return replace(concept, photos=scenes.photos_of(member, _PHOTOS))
