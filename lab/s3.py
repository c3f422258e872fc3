"""S3-compatible storage for the tests: SeaweedFS, which the rig installs. It checks signatures."""

import json
import secrets
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from lab.kubectl import CommandError, run, until

BUCKET = "snapshots"


@dataclass(frozen=True)
class Storage:
    endpoint: str
    credentials: dict[str, str]

    def call(self, method: str, path: str = "") -> str:
        user = ":".join(self.credentials.values())
        options = ["--fail", "--silent", "--max-time", "10", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", user]
        return run("curl", *options, "--request", method, f"{self.endpoint}/{BUCKET}{path}")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


@contextmanager
def serving(address: str = "127.0.0.1") -> Iterator[Storage]:
    ports = {
        f"{part}.port{kind}": _free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    credentials = {"AWS_ACCESS_KEY_ID": "lab", "AWS_SECRET_ACCESS_KEY": secrets.token_urlsafe() + "/+"}
    storage = Storage(f"http://{address}:{ports['s3.port']}", credentials)
    key = dict(zip(("accessKey", "secretKey"), credentials.values(), strict=True))

    def has_bucket() -> bool:
        with suppress(CommandError):
            storage.call("PUT")
            return True
        return False

    with TemporaryDirectory() as directory:
        identities = Path(directory, "identities.json")
        identities.write_text(json.dumps({"identities": [{"name": "lab", "credentials": [key], "actions": ["Admin"]}]}))
        command = ["weed", "server", f"-ip={address}", f"-dir={directory}", "-s3", f"-s3.config={identities}"]
        command += [*(f"-{name}={port}" for name, port in ports.items()), "-s3.port.iceberg=0", "-master.peers=none"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=directory) as server:
            try:
                until(has_bucket, "the storage to start", pause=0.3)
                yield storage
            finally:
                server.kill()
