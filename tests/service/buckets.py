"""A real S3 server, SeaweedFS, on loopback."""

import subprocess
import uuid
from contextlib import contextmanager, suppress

from tests.service.installations import wait_until
from tests.support import free_ports, program
from vestige.core.buckets import Bucket, Object
from vestige.core.errors import StorageError

KEY_ID, SECRET = "tests", "Zt4Qm8Xw2Lk9Rv6Bn"


@contextmanager
def s3_server(folder):
    """Gives a function that makes a new bucket."""
    parts = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    command = [
        *(program("weed"), "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=200"),
        *("-master.peers=none", "-s3.port.iceberg=0", "-volume.minFreeSpace=0"),
        *(f"-{part}={port}" for part, port in ports.items()),
    ]
    keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}

    def new_bucket():
        name = f"tests-{uuid.uuid4().hex[:8]}"
        bucket = Bucket(f"http://127.0.0.1:{ports['s3.port']}", name, "us-east-1", KEY_ID, SECRET)

        def is_made():
            assert server.poll() is None, (folder / "log").read_text()[-2000:]
            with suppress(StorageError):
                return bucket.call("create_bucket")

        wait_until(is_made)
        return Object(bucket) / "within"

    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, env=keys, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            yield new_bucket
        finally:
            server.kill()
