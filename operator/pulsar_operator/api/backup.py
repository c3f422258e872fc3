"""`spec.backup`, and what the status says about it."""

from typing import Annotated

from pydantic import AfterValidator, Field

from pulsar_operator.api.fields import Model, ObjectName, checked, duration_between
from pulsar_operator.api.tier import PodTemplate


def _text(pattern: str, cure: str, longest: int) -> tuple[object, ...]:
    return (
        Field(max_length=longest),
        checked(rf"self.matches('^\\s*{pattern}\\s*$')", cure),
        AfterValidator(lambda text: text.strip().strip("/")),
    )


class Restore(Model):
    snapshot: Annotated[
        str,
        *_text(
            "[0-9a-f]{8}-[0-9]{8}T[0-9]{6}Z([.]gz)?",
            "write a snapshot's name without its folder, such as 3fa85f64-20300131T220000Z",
            40,
        ),
        AfterValidator(lambda text: text.removesuffix(".gz")),
    ]
    """The snapshot to load into an empty ZooKeeper. It is loaded once, however long it stands here."""
    erase_newer_ledgers: bool = False
    """Let bookies collect garbage again, which erases for good every ledger that was made after the snapshot."""


class Backup(Model):
    bucket: Annotated[str, *_text(r"[-\\w][-.\\w]*", "write the bucket's name alone, without s3:// or a folder", 255)]
    """It must exist."""
    prefix: Annotated[str, *_text(r"/?([-=\\w][-=.\\w]*/?)*", "use letters, digits and - _ = . /", 255)] = ""
    """Snapshots are named `<prefix>/<namespace>/<cluster>/<snapshot>.gz`."""
    endpoint: (
        Annotated[
            str,
            *_text(
                r"https?://[-.:\\w\\[\\]]+/?",
                "write a URL such as https://s3.example:9000, without a bucket or a password",
                255,
            ),
        ]
        | None
    ) = None
    """Any S3-compatible storage. Left out, Amazon's in `region`."""
    region: Annotated[str, *_text("[-a-z0-9]+", "write a region such as eu-central-1", 63)] = "us-east-1"
    """The region that requests are signed for."""
    secret_name: ObjectName
    """A Secret with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`; if needed, `AWS_SESSION_TOKEN` and `ca.crt`."""
    every: Annotated[str, *duration_between("10s", "7d")] = "15m"
    """The time from one snapshot to the next. A restore can lose what happened in it."""
    keep_for: Annotated[str, *duration_between("10s", "3650d")] = "7d"
    """Older snapshots are deleted, each time that a new one has been stored."""
    pod_template: PodTemplate | None = None
    """Merged over the generated pod."""
    restore: Restore | None = None
    """Set it only after all of ZooKeeper's volumes are lost."""


class RestoredStatus(Model):
    snapshot: str
    """The snapshot."""
    time: str = Field(json_schema_extra={"format": "date-time"})
    """When it was taken."""
    newer_ledger_copies: int
    """Copies of ledgers that were made after it, on the bookies that have started since. No topic leads to them."""
    newer_bytes: int
    """The size of those copies."""
    held: bool
    """Whether bookies keep them, and so free no space at all."""


class BackupStatus(Model):
    snapshot: str | None = None
    """The latest that was stored."""
    time: str | None = Field(None, json_schema_extra={"format": "date-time"})
    """When it was taken."""
    failure: str | None = None
    """Why the last try failed."""
    restored: RestoredStatus | None = None
    """What the last restore lost."""
