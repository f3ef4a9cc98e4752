"""How often the exact audit's search by face raises a false alarm, and finds a misfiled photo."""

import argparse
from pathlib import Path

from audits.face.list_search import search_lists
from benchmarks import lfw
from unlearning.face.formats import load_model
from unlearning.face.people import Use
from unlearning.face.shards.index import recipe_for
from unlearning.face.shards.training import list_for
from vestige.terminal import showing_progress

_MISFILED_EACH = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="LFW: a folder for each person")
    parser.add_argument("work", type=Path, help="where crops are kept")
    parser.add_argument("base", type=Path)
    arguments = parser.parse_args()
    split, base = lfw.split(arguments.photos), load_model(arguments.base)
    tag = recipe_for(base.sha256, 2, {}, 0).tag
    tested = [x for x in split.listings if x.use is Use.HOLDOUT and x.person in split.evaluation]
    with showing_progress() as progress:
        listed, held_back = (
            list_for(base, lfw.faces(each, arguments.work, base.crop_shape, progress), tag).photos
            for each in ([x for x in split.listings if x.use is Use.TRAIN], tested)
        )
    for known in (1, 2, 5):
        alarms, found = list[bool](), list[bool]()
        for subject in map(tag, split.evaluation):
            others = [photo for photo in listed if photo.person != subject]
            own = [photo for photo in listed if photo.person == subject][:known]
            theirs = [photo for photo in held_back if photo.person == subject][:_MISFILED_EACH]
            labels = sorted({photo.person for photo in others})[: len(theirs)]
            moved = [
                p.model_copy(update={"person": x}) for p, x in zip(theirs, labels, strict=True)
            ]
            for more in ([], *([photo] for photo in moved)):
                matches = search_lists(others + more, own, tags=(), different=(), base=base)
                if more:
                    found.append(more[0].person in matches.suspects)
                else:
                    alarms.append(bool(matches.suspects))
        print(
            f"{known} known photos: false alarms for {sum(alarms)} of {len(alarms)} people, "
            f"and {sum(found)} of {len(found)} misfiled photos found, among {len(listed):,}"
        )


if __name__ == "__main__":
    main()
