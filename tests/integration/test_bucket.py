import shutil
from dataclasses import replace

import pytest

from lab import s3
from pulsar_operator.pod.bucket import Bucket, BucketError

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="only the rig installs SeaweedFS")


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    credentials = tmp_path_factory.mktemp("credentials")
    with s3.serving() as storage:
        for key, value in storage.credentials.items():
            (credentials / key).write_text(f"{value}\n")
        yield Bucket(f"{storage.endpoint}/{s3.BUCKET}", "team=a/shop/orders", "us-east-1", credentials)


def test_files_are_stored_listed_fetched_and_deleted(bucket, tmp_path):
    (tmp_path / "sent").write_bytes(bytes(range(256)) * 20_000)
    for name in ("a-2", "a-1", "b-1"):
        bucket.put(name, tmp_path / "sent")
    replace(bucket, folder="team=a/shop/orders-2").put("a-0", tmp_path / "sent")
    assert bucket.oldest("a") == ["a-1", "a-2"]
    bucket.get("a-1", tmp_path / "fetched")
    assert (tmp_path / "fetched").read_bytes() == (tmp_path / "sent").read_bytes()
    bucket.delete("a-1")
    with pytest.raises(BucketError, match="404"):
        bucket.get("a-1", tmp_path / "fetched")


def test_a_wrong_secret_stays_text_and_out_of_the_message(bucket, tmp_path):
    (tmp_path / "AWS_ACCESS_KEY_ID").write_text("lab")
    (tmp_path / "AWS_SECRET_ACCESS_KEY").write_text(f'wrong"\noutput = "{tmp_path}/written')
    with pytest.raises(BucketError, match="403 SignatureDoesNotMatch") as refused:
        replace(bucket, credentials=tmp_path).oldest("a")
    assert ("wrong" in str(refused.value), (tmp_path / "written").exists()) == (False, False)
