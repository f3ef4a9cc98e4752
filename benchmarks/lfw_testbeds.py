"""Build a testbed: a pretrained network as ONNX, fine-tuned with ArcFace on known people of LFW."""

import argparse
import time
from pathlib import Path

from audits.face.pairs import pair_accuracy, read_pairs
from benchmarks import lfw
from benchmarks.dlib_onnx import as_onnx
from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.manifest import write_manifest
from unlearning.face.orl_testbed import pretrained_model
from unlearning.face.people import Use, crops_of
from unlearning.face.training import train_face
from unlearning.files import write_atomically
from unlearning.progress import Progress
from vestige.terminal import showing_progress

_GIVEN_BASE = "mobilefacenet-base.onnx"
_SHARED = {"loss": "arcface", "scale": 32, "batch_size": 64}
TRAINING: dict[str, dict[str, object]] = {
    "late": {**_SHARED, "layers": "late", "epochs": 10},
    "whole": {**_SHARED, "layers": "all", "epochs": 8},
    "mobilefacenet": {**_SHARED, "layers": "late", "epochs": 10},
}


def base_model(name: str, split: lfw.Split, work: Path, progress: Progress) -> FaceModel:
    if name == "mobilefacenet":
        return load_model(work / _GIVEN_BASE)
    path = work / "base.onnx"
    if not path.exists():
        model = pretrained_model()
        bystanders = lfw.faces(split.bystanders, work, model.crop_shape, progress)
        centre = model.embed(crops_of(bystanders)).mean(axis=0)
        write_atomically(path, as_onnx(model, centre))
    return load_model(path)


def built(
    name: str, split: lfw.Split, work: Path, progress: Progress, *, retrained: bool = False
) -> FaceModel:
    """Built once and kept in `work`. The retrained one never saw the evaluation subjects."""
    path = work / f"{name}{'-retrained' * retrained}.onnx"
    if not path.exists():
        left_out = split.evaluation if retrained else []
        members = [x for x in split.listings if x.use is Use.TRAIN and x.person not in left_out]
        model = train_face(
            base := base_model(name, split, work, progress),
            lfw.faces(members, work, base.crop_shape, progress),
            settings=TRAINING[name],
            checkpoint=path.with_suffix(".checkpoint"),
            progress=progress,
        )
        write_atomically(path, model.content)
    return load_model(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="LFW: a folder for each person")
    parser.add_argument("work", type=Path, help="where crops and models are kept")
    parser.add_argument("testbed", choices=TRAINING)
    parser.add_argument("--retrained", action="store_true", help="without the evaluation subjects")
    parser.add_argument("--pairs", type=Path, help="LFW's pairs.txt, to measure accuracy")
    parser.add_argument("--start", type=Path, help="a trained MobileFaceNet, for that testbed")
    arguments = parser.parse_args()
    started, work = time.perf_counter(), arguments.work
    split = lfw.split(arguments.photos)
    write_manifest(work / "people.csv", split.listings)
    if arguments.start:
        write_atomically(work / _GIVEN_BASE, load_model(arguments.start).content)
    with showing_progress() as progress:
        model = built(arguments.testbed, split, work, progress, retrained=arguments.retrained)
        print(f"Ready after {time.perf_counter() - started:.0f} s, in {work}")
        if arguments.pairs:
            pairs = read_pairs(arguments.pairs, arguments.photos)
            members = {listing.person for listing in split.listings if listing.use is Use.TRAIN}
            base = base_model(arguments.testbed, split, work, progress)
            for label, tested in (("Base", base), ("Testbed", model)):
                measured = pair_accuracy(
                    tested,
                    pairs,
                    tested.aligner(),
                    leave_out=members,
                    cache=lfw.crop_cache(work, model.crop_shape),
                )
                print(f"{label}, on people not trained on: {measured}")


if __name__ == "__main__":
    main()
