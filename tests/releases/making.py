"""python -m tests.releases.making: keep what this version stores, for every later one to open.

The faces are drawn, the model is tiny and random, and the keys guard nothing.
"""

import hashlib
import io
import json
import os
import random
import shutil
import tempfile
import zipfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

from tests import pipelines
from unlearning.concept.model import ConceptModel
from unlearning.errors import InputError
from unlearning.face.formats import read_model
from unlearning.face.formats.state_file import new_file
from unlearning.face.networks import iresnet
from unlearning.face.networks.stages import named_tensors
from unlearning.face.people import FacePhoto, Use
from unlearning.face.profile import Profile
from unlearning.progress import silent
from vestige.startup import start


def drawn_face(person, number):
    looks, pose = random.Random(person), random.Random(f"{person} {number}")
    skin = [looks.randint(150, 240) for _ in "rgb"]
    image = Image.new("RGB", (160, 160), tuple(pose.randint(20, 110) for _ in "rgb"))
    pen, apart, mouth = ImageDraw.Draw(image), looks.randint(17, 22), looks.randint(13, 20)

    def oval(x, y, wide, high, light):
        box = (80 + x - wide, 80 + y - high, 80 + x + wide, 80 + y + high)
        pen.ellipse(box, tuple(int(light * level) for level in skin))

    oval(0, 0, 46, 62, 1)
    for side in (-apart, apart):
        oval(side, -24, 13, 2, 0.3)
        oval(side, -12, 10, 4, 0.2)
    oval(0, 14, 9, 3, 0.5)
    oval(0, 32, mouth, 3, 0.35)
    image = image.rotate(pose.uniform(-6, 6)).filter(ImageFilter.GaussianBlur(2))
    image.save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def photos_for(model, person):
    align, found = model.aligner(), []
    for number in range(40):
        with suppress(InputError):
            FacePhoto.from_file(
                photo := drawn_face(person, number), person="", use=Use.TRAIN, align=align
            )
            found.append(photo)
    return found[:3]


def random_model(seed):
    tensors = named_tensors(iresnet.build((1, 1, 1, 1), width=2, dimension=32))
    content = read_model(new_file(tensors)).untrained(seed).content
    return read_model(content, Profile(threshold=0.99))


def fill():
    """A certificate with a model and one without, and an erasure that waits for its review.

    The model has a key, and a further request names a generator.
    """
    from tests.service import generator_steps, steps
    from vestige.accounts.models import STAFF
    from vestige.workflow.access.team import issue_credentials
    from vestige.workflow.casework.planning import approval
    from vestige.workflow.registry import new_keys
    from vestige.workflow.registry.generators import register_generator
    from vestige.workflow.registry.registration import register_model

    keys = {role: issue_credentials(username=role.value, role=role).api_key for role in STAFF}
    model = random_model(0)
    registered = register_model(name="tiny", opened=model).model
    steps.keep_no_training_sets()
    photos = {f"drawn-{n}": photos_for(model, f"drawn-{n}") for n in range(1, 7)}
    for person, theirs in photos.items():
        steps.enrol(person, theirs, Use.ENROLLED if person == "drawn-2" else Use.TRAIN)
    new_keys.request(actor=steps.user("engineer"), model=registered)
    steps.work()
    assert registered.versions.count() == 2, registered.jobs.last().error
    plan, cases = {"method": "disperse", "settings": {"steps": 2}}, {}
    for person in ("drawn-1", "drawn-2", "drawn-3"):
        cases[person] = case = steps.unlike_anybody(steps.filed(person))
        steps.work(steps.do(approval.approve, case, **plan))
        if person == "drawn-1":
            steps.decide(case, "qualify", "The model is random, so nothing could be shown.")
            steps.work(case)
    assert [case.state for case in cases.values()] == ["certified", "certified", "in_review"]
    register_generator(name="tiny studio", opened=ConceptModel(pipelines.untrained("noise")))
    cases["drawn-4"] = generator_steps.named(steps.filed("drawn-4"), "Drawn Four")
    return cases["drawn-1"].certificate.read(), {
        "briefs": {str(cases["drawn-4"].id): "Drawn Four"},
        "api_key": keys["dpo"],
        "requests": {person: [str(case.id), case.state] for person, case in cases.items()},
        "photos": {
            person: sorted(hashlib.sha256(photo).hexdigest() for photo in photos[person])
            for person in list(photos)[2:]
        },
    }


def keep_in_shards(folder):
    """A second home, whose model is in shards, and from which one person was erased exactly."""
    home = start()
    from tests.service import steps
    from vestige.accounts.models import STAFF
    from vestige.workflow.access.team import issue_credentials
    from vestige.workflow.casework.planning import approval
    from vestige.workflow.registry import conversions
    from vestige.workflow.registry.registration import register_model

    for role in STAFF:
        issue_credentials(username=role.value, role=role)
    model = register_model(name="tiny", opened=random_model(0), base=random_model(1)).model
    steps.keep_no_training_sets()
    for person in (f"drawn-{n}" for n in range(1, 9)):
        steps.enrol(person, photos_for(random_model(0), person), Use.TRAIN)
    model.refresh_from_db()
    conversions.start(actor=None, model=model, counts=[2], settings={"epochs": 1})
    steps.work()
    job = conversions.adopt(actor=None, model=model, count=2, remake_templates=True)
    steps.work(job)
    assert job.state == "done", job.error
    case = steps.work(steps.do(approval.approve, steps.unlike_anybody(steps.filed("drawn-1"))))
    steps.decide(case, "qualify", "Nobody has photos that were held back.")
    assert steps.work(case).certificate.content.grade == "exact"
    pack(home, folder / "home-in-shards.zip")


def pack(home, path):
    from django.db import connection

    connection.close()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for each in sorted(home.root.rglob("*")):
            archive.write(each, each.relative_to(home.root))


def keep(folder):
    home = start()
    from django.test import Client

    from vestige.recovery import checkpoints
    from vestige.recovery.backups import back_up

    certificate, contents = fill()
    folder.mkdir()
    (folder / "certificate.pdf").write_bytes(certificate)
    shutil.copy(home.trust_root, folder)
    back_up(folder / "backup.zip", silent)
    (folder / "ledger.jsonl").write_bytes(b"".join(checkpoints.export()))
    contents["ledger_key"] = checkpoints.public_key()
    (folder / "contents.json").write_text(json.dumps(contents, indent=2) + "\n")
    document = Client(SERVER_NAME="localhost").get("/api/v1/openapi.json").json()
    (folder.parent / f"openapi-{folder.name}.json").write_text(json.dumps(document) + "\n")
    pack(home, folder / "home.zip")


def in_a_new_home(make):
    with tempfile.TemporaryDirectory() as root:
        for name in [name for name in os.environ if name.startswith("VESTIGE_")]:
            del os.environ[name]
        os.environ.update(VESTIGE_HOME=root, VESTIGE_DATABASE_URL="")
        make(Path(__file__).parent / version("vestige"))


if __name__ == "__main__":
    # Django can be set up only once in a process.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        list(processes.map(in_a_new_home, (keep, keep_in_shards)))
