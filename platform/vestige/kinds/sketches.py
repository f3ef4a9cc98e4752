"""The sketches by which a recogniser's weights are known again once they are destroyed."""

from collections.abc import Iterable

from audits.face import builds, descent
from audits.findings import Result
from unlearning.face.formats.base import FaceModel
from vestige.gallery.identifiers import keyed
from vestige.provenance.models import Sketch
from vestige.provenance.queries import record_of


def of(model: FaceModel, starts: Iterable[FaceModel | None]) -> list[Sketch]:
    """Unsaved, and only those that the record lacks."""
    known = {
        model.sha256,
        *Sketch.objects.filter(weights=model.sha256).values_list("start", flat=True),
    }
    taken = []
    for sha256, start in {each.sha256 if each else "": each for each in starts}.items():
        if sha256 not in known:
            shift = start and builds.shift_of(model, start, _secret())
            change = descent.change_of(model, start, _secret())
            content = {"change": change, "shift": shift and shift.model_dump()}
            taken.append(Sketch(weights=model.sha256, start=sha256, content=content))
    return taken


def sources_of(
    model: FaceModel, start: FaceModel | None, unsaved: Iterable[Sketch] = ()
) -> set[str]:
    """The weights that it was made from by its own evidence, and that `start` was not."""
    change = descent.change_of(model, start, _secret())
    upstream, found = set(record_of().ancestry(start.sha256) if start else ()), set()
    for sketch in (*Sketch.objects.filter(content__has_key="change"), *unsaved):
        if bool(sketch.start) == bool(start) and sketch.weights != model.sha256:
            way = descent.direction(change, sketch.content["change"])
            if way == (-1 if sketch.weights in upstream else 1):
                found.add(sketch.weights if way > 0 else sketch.start)
    return found


def verdicts_on(build: FaceModel, version: FaceModel) -> list[Result]:
    """Whether it is of that version, against each model that the version came after."""
    shifts = Sketch.objects.filter(weights=version.sha256).values_list("content", flat=True)
    return [
        builds.verdict(*builds.leaning(build, version, builds.Shift(**each["shift"]), _secret()))
        for each in shifts
        if each["shift"]
    ]


def _secret() -> int:
    return int(keyed("\0sketch"), 16)
