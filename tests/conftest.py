import os
import shutil
import tempfile

import pytest

from unlearning.errors import InputError
from unlearning.face.formats import read_model
from unlearning.face.orl_testbed import fine_tuned_model, orl_faces, pretrained_model
from vestige.startup import configure

# Nothing here may touch an installation that the developer's environment names. This runs on
# import, because pytest may load tests/service/conftest.py before it calls any hook.
HOME = tempfile.mkdtemp(prefix="vestige-tests-")
SERVER = os.environ.get("VESTIGE_TEST_DATABASE_URL", "")
for name in [name for name in os.environ if name.startswith("VESTIGE_")]:
    del os.environ[name]
os.environ.update(VESTIGE_HOME=HOME, VESTIGE_DATABASE_URL=SERVER)
configure()


def pytest_configure(config):
    config.add_cleanup(lambda: shutil.rmtree(HOME))
    from vestige.certificates.rendering import load_weasyprint

    try:
        load_weasyprint()
    except InputError as error:
        pytest.exit(str(error), returncode=2)


def pytest_report_header():
    if SERVER:
        return "stores: PostgreSQL and pgvector"
    return "stores: SQLite and FAISS"


def pytest_terminal_summary(terminalreporter):
    if not SERVER:
        terminalreporter.line("Not run: PostgreSQL and pgvector. Use .ci/with-postgres make test")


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
    return read_model(fine_tuned_model())


@pytest.fixture(scope="session")
def faces(pretrained):
    return orl_faces(pretrained)
