import os
import struct

from pulsar_operator.pod import backup, newer_ledgers

RESTORED = {"time": "2020-01-01T00:00:00Z", "lastLedger": 10, "firstLedger": 1 << 40}
ENTRIES = [(10, 500), (11, 100), (12, 200), (11, 100), (1 << 40, 900)]


def write_log(directory, name, entries, is_finished=False, tail=b""):
    """In the format of BookKeeper's DefaultEntryLogger."""
    body = b"".join(struct.pack(">iq", size - 4, ledger).ljust(size, b"x") for ledger, size in entries)
    if is_finished:
        tail = struct.pack(">iqqi", 20 + 16 * len(entries), -1, -2, len(entries))
        tail += b"".join(struct.pack(">qq", *entry) for entry in entries)
    header = struct.pack(">4siq", b"BKLO", 1, is_finished and 1024 + len(body)).ljust(1024, b"\0")
    (directory / "current").mkdir(exist_ok=True)
    (directory / "current" / name).write_bytes(header + body + tail)
    return directory / "current" / name


def test_only_ledgers_from_between_the_snapshot_and_the_restore_count(tmp_path):
    write_log(tmp_path, "1.log", ENTRIES, is_finished=True)
    write_log(tmp_path, "2.log", [*ENTRIES, (13, 50)], tail=bytes(100))
    write_log(tmp_path, "3.log", [], tail=b"torn")
    os.utime(write_log(tmp_path, "0.log", [(14, 70)]), (0, 0))
    assert newer_ledgers.count([tmp_path], RESTORED) == {"ledgers": 3, "bytes": 850}


def test_retention_deletes_only_this_clusters_old_snapshots():
    old, new = (backup.name_at("0123abcd-ffff", seconds) for seconds in (1000, 3000))
    others = [backup.name_at("0123abce-ffff", 1000), f"{old}.copy", "0123abcd-0"]
    assert backup.expired([old, new, *others], "0123abcd-ffff", 2000) == [old]
