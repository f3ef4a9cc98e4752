"""Time `vestige import photos` against a loop that only detects and embeds the same photos."""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path

from unlearning.face.alignment import NoFaceError
from unlearning.face.formats.base import FaceModel
from unlearning.face.images import decode_photo
from unlearning.face.manifest import read_folder
from unlearning.face.orl_testbed import pretrained_model
from vestige.cli.main import main as vestige
from vestige.startup import start

_PEOPLE, _ROUNDS = 100, 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="LFW: a folder for each person")
    people = defaultdict(list)
    for listing in read_folder(parser.parse_args().photos):
        people[listing.person].append(listing.path)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VESTIGE_HOME"] = f"{folder}/home"
        os.environ["VESTIGE_DATABASE_URL"] = os.environ.get("VESTIGE_TEST_DATABASE_URL", "")
        start()
        from vestige.workflow.registry.registration import register_model

        register_model(name="dlib", opened=(model := pretrained_model()))
        for name, chosen in (
            ("As LFW has them", [theirs[:20] for theirs in people.values()]),
            ("Five each", [theirs[:5] for theirs in people.values() if len(theirs) >= 5]),
        ):
            bare = imported = 0.0
            for turn in range(_ROUNDS):
                source = _linked(chosen[turn::_ROUNDS][:_PEOPLE], Path(folder), f"{name} {turn}")
                bare, imported = bare + _bare(model, source), imported + _imported(source)
            count = sum(map(len, chosen[: _ROUNDS * _PEOPLE]))
            print(
                f"{name}, {count} photos: {count / imported:.1f} a second against "
                f"{count / bare:.1f}, or {bare / imported:.2f} of the bare loop."
            )


def _linked(people: list[list[Path]], within: Path, name: str) -> Path:
    for number, photos in enumerate(people):
        (folder := within / name / f"{name} {number}").mkdir(parents=True)
        for photo in photos:
            (folder / photo.name).symlink_to(photo.absolute())
    return within / name


def _bare(model: FaceModel, source: Path) -> float:
    started, align = time.perf_counter(), model.aligner()
    for path in sorted(source.glob("*/*")):
        with suppress(NoFaceError):
            model.embed(align(decode_photo(path.read_bytes()))[None])
    return time.perf_counter() - started


def _imported(source: Path) -> float:
    started = time.perf_counter()
    with redirect_stdout(StringIO()):
        vestige(["import", "photos", str(source), "--skip-unusable"])
    return time.perf_counter() - started


if __name__ == "__main__":
    main()
