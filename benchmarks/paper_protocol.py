"""The FUSE paper's protocol on CASIA-WebFace or D-LORD: a folder of photos for each person.

It trains ResNet-50 on the paper's share of the people, erases some with each method at the paper's
settings, and prints the verification columns of its first table. It wants a GPU.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from audits.face.audit import audit_face
from unlearning.face.alignment import AlreadyAligned, NoFaceError
from unlearning.face.crop_cache import CropCache
from unlearning.face.erasure import erase_face
from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.manifest import load_photos, read_folder
from unlearning.face.people import FacePhoto, Use, by_person
from unlearning.face.profile import Profile
from unlearning.face.record import ErasureRecord
from unlearning.face.starts import new_model
from unlearning.face.training import train_face
from unlearning.files import write_atomically
from unlearning.methods import FACE_METHODS
from vestige.terminal import showing_progress

# People trained on, and people kept unseen.
_PEOPLE = {"casia-webface": (10_000, 575), "d-lord": (1_600, 600)}
_METHODS = [name for name in FACE_METHODS.names if name not in ("relocate", "retrain", "disperse")]
_PROBE_SHARE = 0.2
_AUDITED_OTHERS, _AUDITED_AT_EACH_END = 500, 5


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    start = new_model("resnet50", profile=Profile(detector=arguments.detector))
    align = AlreadyAligned(start.crop_shape) if arguments.aligned else start.aligner()
    made_by = "aligned" if arguments.aligned else arguments.detector
    path = arguments.work / "resnet50.safetensors"
    paper = {"preset": "paper", "epochs": arguments.epochs}

    with showing_progress() as progress:
        cache = CropCache(arguments.work, start.crop_shape, made_by)
        found = load_photos(
            read_folder(arguments.photos),
            align,
            progress,
            cache=cache,
            passes_over=lambda _, error: isinstance(error, NoFaceError),
        )
        members, unseen = _split(found, *_PEOPLE[arguments.dataset])
        if not path.exists():
            trained = train_face(
                start,
                [photo for theirs in members for photo in theirs],
                settings=paper | {"loss": arguments.loss, "keep_classifier": True},
                fresh=True,
                checkpoint=path.with_suffix(".checkpoint"),
                progress=progress,
            )
            write_atomically(path, trained.content)
        model, subjects = load_model(path), members[: arguments.subjects]
        used = [
            photo for theirs in members[: len(subjects) + arguments.retained] for photo in theirs
        ]
        others = [
            photo
            for theirs in members[len(subjects) :][:_AUDITED_OTHERS] + unseen
            for photo in _ends(theirs)
        ]

        print("| Method | V_r | V_f | V_uc | Gap | Unlinked |\n|---|---|---|---|---|---|")
        print(_row("original", model, model, None, subjects, others), flush=True)
        for method in arguments.method or _METHODS:
            erasure = erase_face(
                model,
                used,
                subjects=[theirs[0].person for theirs in subjects],
                method=method,
                settings=paper | {"retained_people": arguments.retained},
                progress=progress,
            )
            print(_row(method, model, erasure.model, erasure.record, subjects, others), flush=True)


def _split(
    photos: Sequence[FacePhoto], trained: int, kept_unseen: int
) -> tuple[list[list[FacePhoto]], list[list[FacePhoto]]]:
    """Members in a random order, each with their probes last; then strangers."""
    people = list(by_person(photos).values())
    people = [people[row] for row in np.random.default_rng(0).permutation(len(people))]
    strangers = max(1, round(len(people) * kept_unseen / (trained + kept_unseen)))
    members = []
    for theirs in people[strangers:]:
        known = len(theirs) - round(_PROBE_SHARE * len(theirs))
        members.append(theirs[:known] + [replace(p, use=Use.HOLDOUT) for p in theirs[known:]])
    return members, [
        [replace(p, use=Use.REFERENCE) for p in theirs] for theirs in people[:strangers]
    ]


def _ends(photos: list[FacePhoto]) -> list[FacePhoto]:
    """A few known photos and a few probes are enough to audit a bystander by."""
    return photos[:_AUDITED_AT_EACH_END] + photos[_AUDITED_AT_EACH_END:][-_AUDITED_AT_EACH_END:]


def _row(
    name: str,
    before: FaceModel,
    after: FaceModel,
    record: ErasureRecord | None,
    subjects: Sequence[list[FacePhoto]],
    others: list[FacePhoto],
) -> str:
    reports = [
        audit_face(before, after, theirs + others, subject=theirs[0].person, record=record)
        for theirs in subjects
    ]
    v_r, v_f, v_uc = (
        np.mean([r.verification[key].value for r in reports if key in r.verification] or np.nan)
        for key in ("v_r", "v_f", "v_uc")
    )
    unlinked = sum(report.findings["unlinked"].result == "pass" for report in reports)
    rates = " | ".join(f"{rate:.3f}" for rate in (v_r, v_f, v_uc, abs(v_f - v_uc)))
    return f"| {name} | {rates} | {unlinked} of {len(reports)} |"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path, help="where crops and the model are kept")
    parser.add_argument("--dataset", choices=_PEOPLE, default="casia-webface")
    parser.add_argument("--loss", choices=["arcface", "cosface"], default="arcface")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--subjects", type=int, default=10, help="how many are erased at once")
    parser.add_argument("--retained", type=int, default=1000, help="how many others a method sees")
    parser.add_argument("--method", action="append", choices=_METHODS, help="default: all nine")
    parser.add_argument("--detector", default="dlib")
    parser.add_argument("--aligned", action="store_true")
    return parser


if __name__ == "__main__":
    main()
