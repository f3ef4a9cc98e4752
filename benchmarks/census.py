"""Time the census of a large training set. Its photos and its model are a few bytes each."""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.workers.running import install

_PHOTOS_EACH = 20


def _timed(what: str, act: Callable[[], object]) -> None:
    started, worked = time.perf_counter(), time.process_time()
    act()
    seconds, processor = time.perf_counter() - started, time.process_time() - worked
    print(f"{what}: {seconds:.2f} s ({processor:.2f} s of processor time)", flush=True)


def _measure(folder: Path, count: int, manifest: str) -> None:
    from django.utils import timezone

    from tests import tiny
    from vestige.training_sets.sets import TrainingSet
    from vestige.workflow.registry.registration import register_model
    from vestige.workflow.runner import run_job
    from vestige.workflow.training_sets import registering
    from vestige.workflow.training_sets.censuses import Taker

    names = [f"person-{n // _PHOTOS_EACH}/{n}.png" for n in range(count)]
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(tiny.photo.__wrapped__(number // _PHOTOS_EACH % 64, number))
    if manifest:
        rows = (f"{name},{name.partition('/')[0]}" for name in names)
        (folder / manifest).write_text("\n".join(["path,person", *rows]))
    model = register_model(name="tiny", opened=tiny.TinyModel.called("tiny"), sample=[]).model
    job = registering.register(
        actor=None, name="Set", location=str(folder), model=model, manifest=manifest
    )
    _timed("The first indexing", lambda: run_job(job.id))
    (taker,), since = map(Taker, TrainingSet.all()), timezone.now()
    _timed("A census, with nothing changed", lambda: taker.refresh(since))
    _timed("The same for a request that waited with it", lambda: taker.refresh(since))
    for name in names[:_PHOTOS_EACH]:
        (folder / name).unlink()
    _timed("A census after one person's files have gone", taker.refresh)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--manifest", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as made:
        folder = Path(made).resolve() / "set"
        install(Path(made) / "home", VESTIGE_TRAINING_FOLDERS=str(folder))
        _measure(folder, arguments.files, "people.csv" * arguments.manifest)


if __name__ == "__main__":
    main()
