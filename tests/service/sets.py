"""Training sets of tiny photos. `ann` has face 1, `bob` face 2, and so on."""

import io
import struct
import tarfile

from tests import tiny
from tests.service.calling import Api
from tests.service.steps import do, settled, sought, work
from vestige.gallery import vectors
from vestige.gallery.identifiers import pseudonym_of
from vestige.jobs.models import Job
from vestige.registry.models import RegisteredModel
from vestige.training_sets.index import Index
from vestige.workflow.casework.planning.approval import approve

FACES = {"ann": 1, "bob": 2, "cy": 3, "dee": 4}
FILES = {f"{who}/{n}.png": tiny.photo(face, n) for who, face in FACES.items() for n in range(3)}
OTHERS = {name: content for name, content in FILES.items() if not name.startswith("ann/")}
ANNS = sorted(FILES.keys() - OTHERS.keys())


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def files_in(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def settings_for(location, **more):
    model = str(RegisteredModel.objects.recognisers().get().id)
    usual = {"name": "Faces", "model": model, "trained": [model], "may_delete": True}
    return usual | {"location": str(location)} | more


def register(location, **more):
    return _done(Api("engineer").do("training-sets/", **settings_for(location, **more)))


def index_again(**given):
    (found,) = (api := Api("engineer")).all("training-sets/")
    return _done(api.do(f"training-sets/{found['id']}/index/", **given))


def _done(job):
    work()
    return Job.objects.get(id=job["id"])


def erased(identifier="ann"):
    return settled(do(approve, sought(identifier)))


def indexed(identifier):
    with vectors.open_store() as store:
        return [e for index in Index.all(store) for e in index.entries(pseudonym_of(identifier))]


def listed(case, part="results"):
    return Api("engineer").get(f"tasks/{case.tasks.get().id}/records/").json()[part]


def manifest_of(names):
    """Each file is filed under the folder that it lies in."""
    return "".join(["path,person\n", *(f"{n},{n.split('/')[-2]}\n" for n in names)]).encode()


def as_tar(files, mode="w:gz"):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode=mode) as archive:
        for name, photo in files.items():
            (member := tarfile.TarInfo(f"./faces/{name}")).size = len(photo)
            archive.addfile(member, io.BytesIO(photo))
    return content.getvalue()


def as_records(files):
    """As im2rec does, it numbers the people afresh."""
    labels, content = sorted({name.split("/")[0] for name in files}), b""
    for name, photo in files.items():
        record = (
            struct.pack(
                "<IfQQ", 0, labels.index(name.split("/")[0]), int(name.split("/")[1][:-4]), 0
            )
            + photo
        )
        content += struct.pack("<II", 0xCED7230A, len(record)) + record + bytes(-len(record) % 4)
    return content
