"""Training sets of tiny photos. `ann` has face 1, `bob` face 2, and so on."""

from tests import tiny
from tests.service.calling import Api
from tests.service.steps import work
from vestige.jobs.models import Job
from vestige.registry.models import RegisteredModel

FACES = {"ann": 1, "bob": 2, "cy": 3, "dee": 4}
FILES = {f"{who}/{n}.png": tiny.photo(face, n) for who, face in FACES.items() for n in range(3)}
OTHERS = {name: content for name, content in FILES.items() if not name.startswith("ann/")}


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


def index_again():
    (found,) = (api := Api("engineer")).all("training-sets/")
    return _done(api.do(f"training-sets/{found['id']}/index/"))


def _done(job):
    work()
    return Job.objects.get(id=job["id"])
