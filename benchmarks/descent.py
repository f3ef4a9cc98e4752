"""How often a sketch tells a descendant of some weights from an honest run on the same base."""

import argparse
from itertools import permutations, starmap
from pathlib import Path

import numpy as np

from audits.face.descent import change_of, direction, likeness
from benchmarks import lfw
from benchmarks.lfw_testbeds import TRAINING, base_model
from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import Use, by_person
from unlearning.face.settings import TrainingSettings
from unlearning.face.training import train_face
from unlearning.files import write_atomically
from unlearning.progress import silent

_LEAVING = 0.03
# Each run's seed, and its epochs and learning rate as multiples of the usual.
_HONEST = [(0, 1, 1), (0, 1, 1), (1, 1, 1), (2, 2, 1), (3, 1, 3), (4, 0.5, 0.3)]
# With the honest run that each begins from.
_DESCENDANTS = [
    *((0, 0, 0.2, 1), (0, 0, 1, 1), (1, 5, 0.5, 0.3), (1, 6, 2, 1), (2, 1, 0.2, 0.1)),
    *((2, 7, 0.5, 1), (3, 8, 1, 1), (3, 2, 0.5, 3), (4, 9, 1, 1), (5, 10, 0.5, 0.3)),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="LFW: a folder for each person")
    parser.add_argument("work", type=Path, help="where crops and models are kept")
    parser.add_argument("testbed", choices=TRAINING)
    parser.add_argument("--people", choices=["development", "evaluation"], default="evaluation")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--draw", type=int, default=0, help="another gives other seeds and leavers")
    arguments = parser.parse_args()
    split, work = lfw.split(arguments.photos), arguments.work
    base, usual = base_model(arguments.testbed, split, work, silent), TRAINING[arguments.testbed]
    members = getattr(split, arguments.people)
    listings = [x for x in split.listings if x.use is Use.TRAIN and x.person in members]
    people = list(by_person(lfw.faces(listings, work, base.crop_shape, silent)).values())

    def run(name: str, start: FaceModel, seed: int, length: float, pace: float) -> FaceModel:
        name, seed = name + "+" * arguments.draw, seed + 100 * arguments.draw
        path = work / "descent" / f"{arguments.testbed}-{arguments.people}-{name}.onnx"
        if not path.exists():
            random = np.random.default_rng(list(name.encode()))
            gone = random.choice(len(people), 1 + int(_LEAVING * len(people)), replace=False)
            photos = [photo for n, own in enumerate(people) if n not in gone for photo in own]
            settings = usual | {
                "epochs": max(1, round(length * arguments.epochs)),
                "learning_rate": pace * TrainingSettings.model_validate(usual).rate,
            }
            write_atomically(path, train_face(start, photos, settings=settings, seed=seed).content)
        return load_model(path)

    models = [run(f"honest-{n}", base, *recipe) for n, recipe in enumerate(_HONEST)]
    parents = {}
    for number, (parent, seed, length, pace) in enumerate(_DESCENDANTS):
        parents[len(models)] = parent
        models.append(run(f"descendant-{number}", models[parent], seed, length, pace))
    changes = [change_of(model, base, 0) for model in models]
    pairs = [(new, old) for new, old in permutations(range(len(models)), 2) if old < len(_HONEST)]
    for what, are_kin in (("Descendants caught", True), ("Other pairs accused", False)):
        tried = [(changes[n], changes[o]) for n, o in pairs if (parents.get(n) == o) == are_kin]
        shares, cosines = np.array(list(starmap(likeness, tried))).T
        print(
            f"{what}: {sum(direction(*pair) != 0 for pair in tried)} of {len(tried)}. Share "
            f"{min(shares):.2f} to {max(shares):.2f}, "
            f"cosine {min(cosines):.2f} to {max(cosines):.2f}"
        )


if __name__ == "__main__":
    main()
