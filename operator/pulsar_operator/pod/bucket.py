"""One folder of S3-compatible storage. The Pulsar image has no library for that, but its curl signs requests."""

import hashlib
import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

SUFFIX = ".gz"


class BucketError(Exception):
    """The message holds no credentials."""


@dataclass(frozen=True)
class Bucket:
    url: str
    folder: str
    region: str
    credentials: Path

    def _secret(self, key: str) -> str:
        return (self.credentials / key).read_text().strip() if (self.credentials / key).exists() else ""

    def _secret_options(self) -> str:
        """For curl's input, since any process can read a command line."""
        user, password = map(self._secret, keys := ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
        if not user or not password:
            raise BucketError(f"the Secret of spec.backup.secretName must exist, with {' and '.join(keys)}")
        options = {"user": f"{user}:{password}"}
        options |= {"header": f"x-amz-security-token: {token}"} if (token := self._secret("AWS_SESSION_TOKEN")) else {}
        options |= {"cacert": str(self.credentials / "ca.crt")} if self._secret("ca.crt") else {}
        return "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in options.items())

    def _call(self, method: str, path: str, upload: Path | None = None, download: Path | None = None) -> bytes:
        digest = hashlib.sha256()
        command = ["curl", "--silent", "--show-error", "--fail-with-body", "--globoff", "--config", "-"]
        command += ["--connect-timeout", "10", "--speed-time", "60", "--aws-sigv4", f"aws:amz:{self.region}:s3"]
        if upload:
            with upload.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
            command += ["--upload-file", str(upload)]
        command += ["--output", str(download)] if download else []
        command += ["--header", f"x-amz-content-sha256: {digest.hexdigest()}", "--write-out", "%{stderr}%{http_code}"]
        done = subprocess.run(
            [*command, "--request", method, self.url + path], input=self._secret_options().encode(), capture_output=True
        )
        errors, status = done.stderr[:-3].decode(errors="replace").strip(), done.stderr[-3:].decode(errors="replace")
        if done.returncode or not status.startswith("2"):
            # The rest of an answer can repeat the credentials.
            code = re.search(rb"<Code>(\w+)<", done.stdout)
            cause = f"{status} {code[1].decode()}" if code else errors or status
            raise BucketError(f"{method} {self.url}{path.partition('?')[0]}: {cause}; check spec.backup")
        return done.stdout

    def _path(self, name: str) -> str:
        return quote(f"/{self.folder}/{name}{SUFFIX}")

    def oldest(self, start: str) -> list[str]:
        """The first thousand names that have this start."""
        listing = self._call("GET", f"?list-type=2&prefix={quote(f'{self.folder}/{start}', safe='')}")
        try:
            keys = (key.text or "" for key in ElementTree.fromstring(listing).iterfind("{*}Contents/{*}Key"))
        except ElementTree.ParseError:
            raise BucketError(f"{self.url} does not answer as S3 does; check spec.backup.endpoint") from None
        return [key.removeprefix(f"{self.folder}/").removesuffix(SUFFIX) for key in keys]

    def put(self, name: str, file: Path) -> None:
        self._call("PUT", self._path(name), upload=file)

    def get(self, name: str, file: Path) -> None:
        self._call("GET", self._path(name), download=file)

    def delete(self, name: str) -> None:
        self._call("DELETE", self._path(name))
