"""Train, erase and audit with the CPU and with CUDA, and compare results and times."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar
from unittest import mock

import numpy as np
import torch

from audits.concept.audit import audit_concept
from audits.concept.report import ConceptReport
from audits.face.audit import audit_face
from audits.face.decoder.own import OwnDecoder
from audits.face.decoder.training import train_decoder
from audits.face.report import FaceReport
from benchmarks.concepts import trials
from unlearning.concept import methods as concept_methods
from unlearning.concept.contexts import Kind, Side
from unlearning.concept.loading import load_pipeline, save_pipeline
from unlearning.concept.record import ErasureRecord
from unlearning.concept.settings import DIVERSIFIED
from unlearning.concept.targets import target_for
from unlearning.concept.testbed import cast, shipped
from unlearning.face.arrays import Vectors
from unlearning.face.erasure import erase_face
from unlearning.face.formats import read_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.keys import migrated
from unlearning.face.methods import METHODS
from unlearning.face.orl import MEMBERS
from unlearning.face.orl_testbed import TRAINING, orl_faces, pretrained_model
from unlearning.face.people import FacePhoto, crops_of
from unlearning.face.rekeying import with_new_key
from unlearning.face.shards.store import Draft
from unlearning.face.shards.training import train_in_shards
from unlearning.face.starts import new_model
from unlearning.face.training import train_face
from unlearning.methods import CONCEPT_METHODS

_MEMBERS = [f"orl-{number:02}" for number in range(1, MEMBERS + 1)]
_SUBJECT = _MEMBERS[0]
_DRAWN = cast.of_kind(Kind.PERSON)[0].name
_FROM_SCRATCH = {"epochs": 10, "batch_size": 32, "scale": 16}

_Made = TypeVar("_Made")


def on_both(name: str, work: Callable[[], _Made]) -> tuple[_Made, _Made]:
    """The CPU's result, then CUDA's. A state dict stays where it was read, so `work` reads it."""
    started = time.perf_counter()
    with mock.patch("torch.cuda.is_available", return_value=False):
        on_cpu = work()
    between = time.perf_counter()
    on_cuda = work()
    print(f"{name}: CPU {between - started:.1f} s, CUDA {time.perf_counter() - between:.1f} s")
    return on_cpu, on_cuda


def apart(ours: Vectors, theirs: Vectors) -> float:
    """The root mean square distance between pairs of rows, as a share of the rows' spread."""
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(ours - ours.mean(axis=0)))


def compare_models(models: Sequence[FaceModel], photos: Sequence[FacePhoto]) -> float:
    distance = apart(*(model.embed(crops_of(photos)) for model in models))
    print(f"  Embeddings apart: {distance:.1e}")
    return distance


def compare_reports(reports: Sequence[FaceReport]) -> None:
    for device, report in zip(("CPU", "CUDA"), reports, strict=True):
        shown = [f"{name} {finding.result}" for name, finding in report.findings.items()]
        residual = report.semantic_residual.figures
        shown += [f"{n} {residual[n].value:.4f}" for n in ("control", "g_f") if n in residual]
        print(f"  {device}: {', '.join(shown)}")


def dlib_resnet(members: int) -> None:
    base = pretrained_model()
    photos = orl_faces(base)
    tuned = on_both("Fine-tuning", lambda: train_face(base, photos, settings=TRAINING))
    compare_models(tuned, photos)
    again = train_face(base, photos, settings=TRAINING)
    print(f"  The same file again with CUDA: {again.sha256 == tuned[1].sha256}")
    model = tuned[0]
    audit = partial(audit_face, model, photos=photos, base=base)

    def erase(method: str, subject: str) -> tuple[FaceModel, float, bool]:
        settings = TRAINING if method == "retrain" else {}
        work = partial(erase_face, subjects=[subject], method=method, settings=settings, base=base)
        erasures = on_both(f"{method}, {subject}", lambda: work(model, photos))
        distance = compare_models([erasure.model for erasure in erasures], photos)
        reports = [audit(e.model, subject=subject, record=e.record) for e in erasures]
        compare_reports(reports)
        ours, theirs = ([finding.result for finding in r.findings.values()] for r in reports)
        return erasures[0].model, distance, ours == theirs

    erased, distances, agreed = zip(
        *(erase("relocate", subject) for subject in _MEMBERS[:members]), strict=True
    )
    print(
        f"relocate: the same findings for {sum(agreed)} of {members}; embeddings apart by a "
        f"median of {statistics.median(distances):.1e}, and at most {max(distances):.1e}"
    )
    for method in METHODS:
        if method not in ("relocate", "none"):
            erase(method, _SUBJECT)

    def residual(decoder: OwnDecoder) -> FaceReport:
        return audit(erased[0], subject=_SUBJECT, decoder=OwnDecoder(decoder.content))

    decoders = on_both("Training a decoder", lambda: train_decoder(model, photos))
    for device, decoder in zip(("the CPU", "CUDA"), decoders, strict=True):
        compare_reports(on_both(f"Audit with {device}'s decoder", partial(residual, decoder)))


def shards() -> None:
    base = pretrained_model()
    photos, recipe = orl_faces(base), {"merge_scale": 1}

    def train(listed: Sequence[FacePhoto]) -> tuple[FaceModel, Draft]:
        return train_in_shards(base, listed, store := Draft(), shards=4, settings=recipe), store

    def erase(model: FaceModel, store: Draft) -> tuple[FaceModel, Draft]:
        erasure = erase_face(model, photos, subjects=[_SUBJECT], base=base, shards=store)
        return erasure.model, store

    trained = on_both("Training in shards", partial(train, photos))
    compare_models([model for model, _ in trained], photos)
    before, (after, store) = trained[1][0], erase(*trained[1])
    never = train([photo for photo in photos if photo.person != _SUBJECT])[0]
    print(f"  With CUDA, erasing gives the file of never training: {after.sha256 == never.sha256}")
    audit = partial(audit_face, before, after, photos, subject=_SUBJECT, base=base, shards=store)
    reports = on_both("Audit of CUDA's shards", audit)
    for device, report in zip(("CPU", "CUDA"), reports, strict=True):
        print(f"  {device}: {report.result}. {report.findings['exact'].summary}")
    (keyed, key), crops = with_new_key(after), crops_of(photos)
    distance = apart(keyed.embed(crops), migrated(after.embed(crops), key))
    print(f"  With a new key, embeddings and migrated old ones are apart by {distance:.1e}")


def iresnet50() -> None:
    start = new_model("iresnet50")
    photos = orl_faces(start)
    _, model = on_both(
        "Training from scratch",
        lambda: train_face(read_model(start.content), photos, settings=_FROM_SCRATCH, fresh=True),
    )

    def read() -> FaceModel:
        return read_model(model.content)

    def relocated() -> FaceModel:
        return erase_face(read(), photos, subjects=[_SUBJECT], method="relocate").model

    embeddings = on_both("Reading and embedding", lambda: read().embed(crops_of(photos)))
    print(f"  Embeddings apart: {apart(*embeddings):.1e}")
    erasures = on_both("relocate", relocated)
    after = erasures[1].content
    again = relocated().content
    print(f"  The same file again with CUDA: {after == again}")
    compare_reports(
        on_both(
            "Audit",
            lambda: audit_face(
                read(), read_model(after), photos, subject=_SUBJECT, policy="strict"
            ),
        )
    )


def methods() -> None:
    for method in concept_methods.METHODS:
        rates = trials.compared([_DRAWN], DIVERSIFIED + method, {}, 0)
        shown = ", ".join(f"{n} {rates[n]:.1%}" for n in ("levels", "descriptions", "others"))
        print(f"{DIVERSIFIED}{method}: CUDA {rates['seconds']:.1f} s; {shown}")


def testbed() -> None:
    def erase(work: Path) -> tuple[Path, ErasureRecord]:
        model, record, _ = trials.erased([_DRAWN], CONCEPT_METHODS.default.name, {}, 0)
        save_pipeline(model, folder := Path(tempfile.mkdtemp(dir=work), "erased"))
        return folder, record

    def audit(folder: Path, record: ErasureRecord) -> ConceptReport:
        before = load_pipeline(shipped.PIPELINE)
        target = target_for(before, _DRAWN, Side.AUDIT)
        return audit_concept(before, load_pipeline(folder), target, record=record)

    with tempfile.TemporaryDirectory() as work:
        _, (folder, record) = on_both(CONCEPT_METHODS.default.name, partial(erase, Path(work)))
        first, again = (load_pipeline(f).origin.hashes for f in (folder, erase(Path(work))[0]))
        print(f"  The same files again with CUDA: {first == again}")
        reports = on_both("Audit of CUDA's erasure", partial(audit, folder, record))
    for device, report in zip(("CPU", "CUDA"), reports, strict=True):
        for name, finding in report.findings.items():
            print(f"  {device}: {name} {finding.result}. {finding.summary}")


def warm_up() -> None:
    """So that loading CUDA's libraries counts towards no step."""
    model = pretrained_model()
    train_face(model, orl_faces(model), settings={"epochs": 1})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    works: dict[str, Callable[[], None]] = {"dlib": lambda: dlib_resnet(arguments.members)}
    works |= {work.__name__: work for work in (shards, iresnet50, methods, testbed)}
    parser.add_argument("work", choices=works)
    parser.add_argument("--members", type=int, default=MEMBERS, help="how many to relocate")
    arguments = parser.parse_args()
    if not 1 <= arguments.members <= MEMBERS:
        parser.error(f"--members must be from 1 to {MEMBERS}")
    if not torch.cuda.is_available():
        raise SystemExit("torch finds no CUDA device.")
    card, threads = torch.cuda.get_device_name(), torch.get_num_threads()
    print(f"{card}, torch {torch.__version__}, {threads} CPU threads")
    warm_up()
    works[arguments.work]()


if __name__ == "__main__":
    main()
