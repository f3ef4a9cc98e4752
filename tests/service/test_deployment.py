"""The files of deploy/, checked by their own tools. The Compose file's processes then run here."""

import json
import os
import secrets
import shutil
import ssl
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import yaml

from tests.service.installations import SERVER, wait_until
from tests.service.steps import photos_of
from tests.support import free_ports, program

pytestmark = pytest.mark.slow

DEPLOY = Path(__file__).parents[2] / "deploy"
OURS = ("web", "scheduler", "cpu-worker", "gpu-worker")
# PostgreSQL refuses to run as root.
UNPRIVILEGED = {"user": "nobody"} if os.geteuid() == 0 else {}


def output(*command, **named):
    ran = subprocess.run(list(map(str, command)), capture_output=True, text=True, **named)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def composed(folder, domain="privacy.example.org", files=("compose.yaml",)):
    shutil.copytree(DEPLOY, folder / "deploy", dirs_exist_ok=True)
    lines = (DEPLOY / "example.env").read_text().replace("privacy.example.org", domain).splitlines()
    filled = (line + secrets.token_hex(24) * line.endswith("PASSWORD=") for line in lines)
    (folder / "deploy/.env").write_text("\n".join(filled))
    flags = (f"--file={folder / 'deploy' / file}" for file in files)
    return json.loads(output(program("docker-compose"), *flags, "config", "--format=json"))[
        "services"
    ]


def test_compose_and_kubernetes_are_valid_and_run_the_same_commands(tmp_path):
    services = composed(tmp_path, files=("compose.yaml", "compose.cuda.yaml"))
    manifests = list(
        yaml.safe_load_all(output(program("kustomize"), "build", DEPLOY / "kubernetes"))
    )
    for manifest in manifests:
        kubernetes_validate.validate(manifest, "1.34", strict=True)
    pods = {
        m["metadata"]["name"]: m["spec"]["template"]["spec"]
        for m in manifests
        if m["kind"] == "Deployment"
    }
    assert set(pods) == set(OURS)
    for name, pod in pods.items():
        (container,), target = pod["containers"], services[name]["build"]["target"]
        assert container["args"] == services[name]["command"]
        assert container["image"].startswith(f"vestige-{target}:")
        assert f" AS {target}\n" in (DEPLOY / "Dockerfile").read_text()
        assert pod["securityContext"]["runAsNonRoot"]
        assert container["envFrom"][0]["configMapRef"]["name"].startswith("vestige-")
    ingress, policy = (
        next(m for m in manifests if m["kind"] == k) for k in ("Ingress", "NetworkPolicy")
    )
    # A database in the same namespace must stay in reach.
    assert set(policy["spec"]["podSelector"]["matchExpressions"][0]["values"]) == set(pods)
    nginx = {key.partition("/")[2]: v for key, v in ingress["metadata"]["annotations"].items()}
    # Our own server refuses a large body, with a page that says what to do.
    assert nginx["proxy-body-size"] == "0"
    assert (nginx["proxy-request-buffering"], nginx["enable-access-log"]) == ("off", "false")


@contextmanager
def running(command, environment, log, **named):
    process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, **named)
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        process.kill()


@contextmanager
def database(service, port, log):
    """As its image does it: a new cluster, and the script."""
    with tempfile.TemporaryDirectory() as folder:
        if UNPRIVILEGED:
            shutil.chown(folder, **UNPRIVILEGED)
        owner = {"cwd": folder, **UNPRIVILEGED}
        output(
            program("initdb"),
            "-D",
            "data",
            "-U",
            "postgres",
            "--auth-host=scram-sha-256",
            "-E",
            "UTF8",
            **owner,
        )
        here = ["-D", "data", "-p", str(port), "-h", "127.0.0.1", "-k", folder]
        with running([*service["command"], *here], os.environ, log, **owner):
            client = ("-h", folder, "-p", str(port), "-U", "postgres")
            wait_until(lambda: subprocess.run(["pg_isready", "-q", *client]).returncode == 0)
            script = ("-v", "ON_ERROR_STOP=1", "-f", DEPLOY / "postgres.sql")
            output("psql", *client, *script, env=os.environ | service["environment"])
            yield


@pytest.fixture
def stack(tmp_path):
    """Only the hosts, the ports and the folders differ."""
    https, http, web, postgres, redis = map(str, free_ports(5))
    services = composed(tmp_path, f"localhost:{https}")
    moves = {"@postgres:5432": f"@127.0.0.1:{postgres}", "@redis:6379": f"@127.0.0.1:{redis}"}
    environment = os.environ | {
        "VESTIGE_HOME": str(tmp_path / "home"),
        "VESTIGE_KEY_FOLDER": str(tmp_path / "keys"),
        "VESTIGE_PRODUCTION": "1",
        "VESTIGE_LOG_FORMAT": "json",
        # So long that a job can start only by the broker's word.
        "VESTIGE_LEASE_SECONDS": "3000",
    }
    for name, value in services["web"]["environment"].items():
        for old, new in moves.items():
            value = value.replace(old, new)
        environment[name] = value
    proxy = os.environ | services["proxy"]["environment"]
    proxy |= {"HTTP_PORT": http, "VESTIGE_UPSTREAM": f"127.0.0.1:{web}"}
    proxy |= dict.fromkeys(("XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(tmp_path))
    with (tmp_path / "log").open("w") as log, ExitStack() as started:
        started.callback(lambda: print((tmp_path / "log").read_text(), file=sys.stderr))
        started.enter_context(database(services["postgres"], postgres, log))
        for command, theirs in (
            ([*services["redis"]["command"], "--port", redis, "--bind", "127.0.0.1"], os.environ),
            ([program("caddy"), "run", "--config", DEPLOY / "Caddyfile"], proxy),
        ):
            started.enter_context(running(command, theirs, log))
        for name in OURS:
            command = [word.replace("8000", web) for word in services[name]["command"]]
            started.enter_context(
                running([sys.executable, "-m", "vestige", *command], environment, log)
            )
        wait_until((root := tmp_path / "caddy/pki/authorities/local/root.crt").exists)
        trust = ssl.create_default_context(cafile=root)
        with httpx.Client(
            base_url=f"https://localhost:{https}", verify=trust, trust_env=False, timeout=600
        ) as client:
            yield (
                client,
                lambda *words: output(sys.executable, "-m", "vestige", *words, env=environment),
            )


if SERVER:

    def test_the_compose_files_processes_certify_an_erasure_over_tls(stack, pretrained, tmp_path):
        client, vestige = stack

        def is_ready():
            with suppress(httpx.TransportError):
                return client.get("/readyz").status_code == 200

        wait_until(is_ready)
        assert "max-age" in client.get("/erase/").headers["Strict-Transport-Security"]
        assert client.get("/metrics").status_code == 404
        (tmp_path / "model.dat").write_bytes(pretrained.content)
        (tmp_path / "face.pgm").write_bytes(photos_of("orl-21")[0])
        (tmp_path / "people.csv").write_text("path,person,use\nface.pgm,member-0042,enrolled\n")
        vestige("model", "register", "dlib", "--search=1:1", "--model", tmp_path / "model.dat")
        vestige("import", "photos", tmp_path / "people.csv")
        key = vestige("user", "issue", "dpo", "--role=dpo").split()[-1]
        client.headers["Authorization"] = f"Bearer {key}"
        asked = {"subject": "member-0042", "proof": "document"}
        filed = client.post("/api/v1/requests/", json=asked).raise_for_status().json()
        case = f"/api/v1/requests/{filed['id']}/"
        client.post(f"{case}approve/", json={}).raise_for_status()
        wait_until(lambda: client.get(case).json()["state"] not in ("sealing", "finalising"))
        assert client.get(case).json()["state"] == "certified"
        vestige("check", "--deploy", "--fail-level=WARNING")
        said = vestige("doctor")
        assert all(line.startswith("ok") for line in said.splitlines()), said
        assert "member-0042" not in (tmp_path / "log").read_text()
