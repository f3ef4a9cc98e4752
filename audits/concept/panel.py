"""Which judges sit, and which of them speaks for a concept."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from audits.concept.judges.base import Concept, Detector, Judge
from audits.concept.judges.clip import ClipJudge
from audits.concept.judges.faces import FaceJudge
from audits.concept.judges.imagenet import ImageNetJudge
from audits.concept.judges.inception import InceptionJudge
from audits.concept.judges.nudity import NudityJudge
from audits.concept.judges.perceptual import PerceptualJudge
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

    def detector(self, concept: Concept) -> tuple[str, Detector] | None:
        """The first judge that can tell it, by name."""
        for judge in self.judges:
            if sees := judge.detector(concept):
                return judge.name, sees
        return None


def panel_for(
    model: ConceptModel,
    kind: Kind,
    *,
    clip: str = "",
    vision: Chat | None = None,
    lpips: bool = False,
    fid: bool = False,
) -> Panel:
    judges: list[Judge] = []
    absent = {}

    def seat(judge: type[Judge], is_wanted: bool = True) -> None:
        """One that is not installed, or cannot be fetched, is reported as not run."""
        try:
            if is_wanted:
                judges.append(judge())
            else:
                absent[judge.name] = "It was not asked for."
        except InputError as error:
            absent[judge.name] = str(error)

    if model.origin.is_testbed:
        judges.append(DrawingJudge())
    elif kind is Kind.PERSON:
        judges.append(FaceJudge(pretrained_model()))
    elif kind is Kind.OBJECT:
        seat(ImageNetJudge)
    if kind is Kind.EXPLICIT:
        seat(NudityJudge)
    if vision:
        judges.append(VisionLanguageJudge(vision))
    else:
        absent[VisionLanguageJudge.name] = "None was named."
    if clip:
        judges.append(ClipJudge(clip))
    else:
        seat(ClipJudge, not model.origin.is_testbed)
    seat(PerceptualJudge, lpips)
    seat(InceptionJudge, fid)
    return Panel(judges, absent)


def with_photos(model: ConceptModel, concept: Concept) -> Concept:
    """The testbed's people come with their own."""
    if concept.photos or not (model.origin.is_testbed and (member := cast.named(concept.name))):
        return concept
    return replace(concept, photos=scenes.photos_of(member, _PHOTOS))
