import os
import re
import shutil
import tempfile

import hypothesis
import pytest

from benchmarks import dlib_onnx
from tests import zoo
from unlearning.errors import InputError
from unlearning.face.alignment import DlibAligner
from unlearning.face.crops import CropShape
from unlearning.face.formats import read_model
from unlearning.face.orl import orl_photos
from unlearning.face.orl_testbed import fine_tuned_model, orl_faces, pretrained_model
from unlearning.face.people import FacePhoto, crops_of
from unlearning.face.training import train_face
from vestige.core.garbage import collect_rarely
from vestige.startup import configure

# Nothing here may touch an installation that the developer's environment names. This runs on
# import, because pytest may load tests/service/conftest.py before it calls any hook.
HOME = tempfile.mkdtemp(prefix="vestige-tests-")
# Each process needs a server of its own, since a scan reads the log that its databases share.
SERVERS = [url for n in ("", "SECOND_") if (url := os.getenv(f"VESTIGE_TEST_{n}DATABASE_URL"))]
SERVER = SERVERS[int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])] if SERVERS else ""
for name in [name for name in os.environ if re.match("VESTIGE_(?!TEST_)", name)]:
    del os.environ[name]
os.environ.update(VESTIGE_HOME=HOME, VESTIGE_DATABASE_URL=SERVER)
# Tests compare with float32. `benchmarks.cuda` checks a GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
# Tests try every route as a stranger, all from one address.
os.environ["VESTIGE_CALLS_WITHOUT_KEY"] = "100000"
collect_rarely()
# A worker lowers its own priority, and would starve beside tests that had a higher one.
os.nice(19)
configure()
# The same examples on every run, however slow the machine is.
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    config.add_cleanup(lambda: shutil.rmtree(HOME))
    from vestige.certificates.rendering import load_weasyprint

    try:
        load_weasyprint()
    except InputError as error:
        pytest.exit(str(error), returncode=2)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = min(cores, len(SERVERS) or 4)
    for library in ("OMP", "MKL", "OPENBLAS"):
        os.environ[f"{library}_NUM_THREADS"] = str(cores // workers)
    return workers


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no core is left alone with one at the end."""
    longest = ("demo", "generators", "routes", "month", "openapi", "set_census", "histories")
    places = {f"test_{name}": place for place, name in enumerate(longest)}
    # An owner's table needs the PostgreSQL and pgvector that .ci/with-postgres installs.
    items[:] = [item for item in items if SERVER or "new_table" not in item.fixturenames]
    items[:] = [item for item in items if SERVER or not item.get_closest_marker("postgres")]
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


def pytest_report_header():
    if SERVER:
        return "stores: PostgreSQL and pgvector"
    return "stores: SQLite and FAISS"


def pytest_terminal_summary(terminalreporter, config):
    if config.option.markexpr.startswith("not slow"):
        terminalreporter.line("Not run: the slow tests. Use make test-slow")
    if "not thorough" in config.option.markexpr:
        terminalreporter.line("Not run: the thorough tests. Use make test-all")
    if not SERVER:
        terminalreporter.line(
            "Not run: PostgreSQL and pgvector. Use .ci/with-postgres make test-all"
        )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skips. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def pretrained():
    return pretrained_model()


@pytest.fixture(scope="session")
def tuned():
    return fine_tuned_model()


@pytest.fixture(scope="session")
def faces(pretrained):
    return orl_faces(pretrained)


@pytest.fixture(scope="session")
def few(faces):
    """Four members and a stranger."""
    return [face for face in faces if face.person in {f"orl-{n:02}" for n in (1, 2, 3, 4, 21)}]


@pytest.fixture(scope="session")
def small_faces():
    """Six members, aligned for ArcFace."""
    align = DlibAligner(CropShape(112, 112, "arcface"))
    return [
        FacePhoto.from_file(photo.content, person=photo.person, use=photo.use, align=align)
        for photo in orl_photos()[:60]
    ]


@pytest.fixture(scope="session")
def small_trained(small_faces):
    """A state dict, trained from scratch on those six, that still has its classifier."""
    return train_face(zoo.untrained(), small_faces, settings=zoo.TRAINING, fresh=True)


@pytest.fixture(scope="session")
def as_onnx(pretrained, faces):
    """A real recogniser in InsightFace's manner: cosine, and no threshold of its own."""
    centre = pretrained.embed(crops_of(faces[200::5])).mean(axis=0)
    return read_model(dlib_onnx.as_onnx(pretrained, centre))
