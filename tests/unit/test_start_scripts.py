import json
import time

import pytest

from pulsar_operator.pod import bookie, broker, common, zookeeper

POD, INSTANCE = "orders-bookie-0", "instance-1"


@pytest.fixture(autouse=True)
def termination_log(tmp_path, monkeypatch):
    monkeypatch.setattr(common, "TERMINATION_LOG", tmp_path / "termination-log")
    monkeypatch.setattr(bookie, "REFUSED", tmp_path / "refused")


@pytest.fixture
def disks(tmp_path):
    for name in ("journal", "ledgers"):
        (tmp_path / name / "lost+found").mkdir(parents=True, mode=0)
    return [tmp_path / "journal", tmp_path / "ledgers"]


def stamp(disks, bookie_id, instance=INSTANCE, has_run=True):
    for disk in disks:
        (disk / bookie_id / "current").mkdir(parents=True)
        (disk / bookie_id / "current/VERSION").write_text(f'5\nbookieHost: "{bookie_id}"\ninstanceId: "{instance}"\n')
        if has_run:
            (disk / bookie_id / "current/0.log").touch()


def choose(disks, offer=None, cookies=(f"{POD}-3181", f"{POD}-3185")):
    return bookie.choose_identity(disks, POD, INSTANCE, cookies, lambda: offer or pytest.fail("it needed the operator"))


def test_fresh_disks_take_the_offer(disks):
    assert choose(disks, f"{POD}-3181 new") == f"{POD}-3181"


def test_disks_with_data_start_as_their_newest_whole_identity_without_the_operator(disks):
    stamp(disks, f"{POD}-3181")
    stamp(disks, f"{POD}-3185")
    stamp(disks[1:], f"{POD}-3189")
    assert choose(disks) == f"{POD}-3185"


@pytest.mark.parametrize("surviving", [slice(0, 0), slice(0, 1), slice(1, 2)], ids=["none", "journal", "ledgers"])
def test_disks_that_lost_data_never_start_under_the_old_id(disks, surviving):
    stamp(disks[surviving], f"{POD}-3181")
    with pytest.raises(SystemExit, match=f"DiskLost {POD}-3181"):
        choose(disks, f"{POD}-3181 used")
    assert choose(disks, f"{POD}-3185 new") == f"{POD}-3185"
    assert all((disk / f"{POD}-3181/current/0.log").exists() for disk in disks[surviving])


def test_an_offer_is_refused_once_and_then_the_next_is_awaited(disks, tmp_path, monkeypatch):
    monkeypatch.setattr(bookie, "OFFER", tmp_path / "offer")
    bookie.OFFER.write_text(f"{POD}-3181 used")
    with pytest.raises(SystemExit, match="DiskLost"):
        choose(disks, bookie.next_offer())
    assert not bookie.next_offer()
    bookie.OFFER.write_text(f"{POD}-3185 new")
    assert choose(disks, bookie.next_offer()) == f"{POD}-3185"


def test_a_stale_offer_does_not_revive_an_id_that_has_run(disks):
    stamp(disks[1:], f"{POD}-3181")
    with pytest.raises(SystemExit, match="DiskLost"):
        choose(disks, f"{POD}-3181 new")


def test_disks_that_return_after_their_id_was_retired_get_a_new_one(disks):
    stamp(disks, f"{POD}-3181")
    with pytest.raises(SystemExit, match=f"DiskLost {POD}-3185"):
        choose(disks, f"{POD}-3185 used", cookies=[f"{POD}-3185"])


def test_a_first_start_that_died_half_way_starts_over(disks):
    stamp(disks, f"{POD}-3181", has_run=False)
    assert choose(disks, f"{POD}-3181 new") == f"{POD}-3181"
    assert not list(disks[0].glob("*/current/VERSION"))


@pytest.mark.parametrize(("bookie_id", "instance"), [(f"{POD}-3181", "instance-2"), ("orders-bookie-1-3182", INSTANCE)])
def test_foreign_data_stops_the_bookie(disks, bookie_id, instance):
    stamp(disks[:1], bookie_id, instance)
    with pytest.raises(SystemExit, match="ForeignData"):
        choose(disks, f"{POD}-3181 new")


class Session:
    """As much of kazoo's client as a bookie's start uses."""

    def __init__(self, nodes):
        self.nodes, self.create = nodes, nodes.__setitem__

    def exists(self, path):
        return path in self.nodes

    def get(self, path):
        return self.nodes[path], None

    def get_children(self, parent):
        return [path.rpartition("/")[2] for path in self.nodes if path.rpartition("/")[0] == parent]


@pytest.fixture
def start_bookie(disks, tmp_path, monkeypatch):
    """Returns the settings that are forced on it."""

    def start(nodes):
        forced_settings = []
        nodes["/ledgers/INSTANCEID"] = INSTANCE.encode()
        monkeypatch.setattr(common, "ask_zookeeper", lambda read: read(Session(nodes)))
        monkeypatch.setattr(bookie, "write_conf", lambda *_, forced: forced_settings.append(forced))
        bookie.main()
        return forced_settings[0]

    for name, value in {"POD_NAME": POD, "DISKS": "journal,ledgers", "DOMAINS": "test"}.items():
        monkeypatch.setenv(name, value)
    for name in ("begin", "launch"):
        monkeypatch.setattr(bookie, name, lambda *_: None)
    monkeypatch.setattr(bookie, "VOLUMES", tmp_path)
    monkeypatch.setattr(bookie, "next_offer", lambda: pytest.fail("it needed the operator"))
    stamp(disks, f"{POD}-3181")
    return start


def restored(held=True):
    hold = {"time": "2020-01-01T00:00:00Z", "loaded": time.time() + 1, "lastLedger": 1, "firstLedger": 9, "held": held}
    return {common.RESTORED: json.dumps(hold).encode()}


def test_a_bookie_collects_garbage_where_nothing_was_restored(start_bookie):
    assert start_bookie({f"/ledgers/cookies/{POD}-3181": b""}) == ""


@pytest.mark.parametrize("held", [True, False])
def test_a_bookie_that_the_snapshot_lacks_brings_its_cookie_back_and_obeys_the_hold(start_bookie, disks, held):
    nodes = restored(held)
    assert start_bookie(nodes) == (bookie.NO_COLLECTION if held else "")
    assert nodes[f"/ledgers/cookies/{POD}-3181"] == (disks[0] / f"{POD}-3181/current/VERSION").read_bytes()


def test_a_bookie_that_was_retired_after_a_restore_does_not_rejoin_again(start_bookie, monkeypatch):
    start_bookie(nodes := restored())
    del nodes[f"/ledgers/cookies/{POD}-3181"]
    monkeypatch.setattr(bookie, "next_offer", lambda: f"{POD}-3185 used")
    with pytest.raises(SystemExit, match="DiskLost"):
        start_bookie(nodes)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(zookeeper, "PATIENCE_SECONDS", -1)

    monkeypatch.setenv("ZOOKEEPER_SERVERS", ",".join(f"host{n}:2181" for n in range(7)))

    def prepare(bootstrap=False, quorum=False, pod="orders-zookeeper-1"):
        monkeypatch.setattr(zookeeper, "ask_zookeeper", lambda _: quorum and THREE_VOTERS)
        prepare.voters = zookeeper.prepare(tmp_path / "data", tmp_path / "log", pod, 3 * bootstrap)
        (tmp_path / "data/zookeeper.conf").write_text("".join(f"{k}={v}\n" for k, v in prepare.voters.items()))
        return (tmp_path / "log/initialize").exists()

    return prepare


THREE_VOTERS = "".join(f"server.{n + 1}=host{n}:2888:3888:participant\n" for n in range(3)) + "version=100000000"


def run_once(server, tmp_path):
    server(bootstrap=True)
    (tmp_path / "log/initialize").unlink()
    for file in ("data/version-2/snapshot.0", "log/version-2/log.1"):
        (tmp_path / file).parent.mkdir()
        (tmp_path / file).touch()


def test_an_empty_server_may_vote_only_at_bootstrap(server):
    assert server(bootstrap=True)
    assert not server(quorum=True)
    with pytest.raises(SystemExit, match="EmptyDisk"):
        server()


def test_a_server_with_data_starts_alone_but_only_as_itself(server, tmp_path):
    run_once(server, tmp_path)
    assert not server()
    with pytest.raises(SystemExit, match="ForeignData"):
        server(pod="orders-zookeeper-2")


@pytest.mark.parametrize("bootstrap", [False, True])
def test_a_further_server_joins_as_an_observer_and_never_votes_on_its_own(server, bootstrap):
    assert not server(bootstrap, quorum=True, pod="orders-zookeeper-3")
    assert [line.rpartition(":")[2] for _, line in sorted(server.voters.items())] == [*3 * ["participant"], "observer"]


def test_a_server_keeps_the_voters_that_zookeeper_stored_unless_they_leave_it_out(server, tmp_path):
    run_once(server, tmp_path)
    stored = tmp_path / "data/zookeeper.conf.dynamic.200000003"
    stored.write_text(THREE_VOTERS)
    (tmp_path / "data/zookeeper.conf").write_text(f"tickTime=2000\ndynamicConfigFile={stored}\n")
    server()
    assert server.voters == {"dynamicConfigFile": str(stored)}
    stored.write_text(THREE_VOTERS.splitlines()[0])
    with pytest.raises(SystemExit, match="NotAVoter"):
        server()
    server(quorum=True)
    assert len(server.voters) == 3


@pytest.mark.parametrize(
    ("cookies", "left"), [([3181, 3185], [3181, 3185, 3189]), ([], [3181, 3185, 3189]), ([3185], [3185, 3189])]
)
def test_an_earlier_identitys_data_goes_only_once_its_cookie_has(disks, cookies, left):
    for port in (3181, 3185, 3189):
        stamp(disks[1:], f"{POD}-{port}")
    bookie.sweep(disks, f"{POD}-3185", [f"{POD}-{port}" for port in cookies])
    assert sorted(bookie.port_of(path.name) for path in disks[1].glob(f"{POD}*")) == left


@pytest.mark.parametrize(("lost", "kept"), [("data", "log"), ("log", "data")])
def test_half_a_server_is_set_aside_and_only_when_a_quorum_can_refill_it(server, tmp_path, lost, kept):
    run_once(server, tmp_path)
    (tmp_path / lost).rename(tmp_path / "gone")
    with pytest.raises(SystemExit, match="HalfEmpty"):
        server(bootstrap=True)
    assert (tmp_path / kept / "version-2").exists()
    assert not server(quorum=True)
    assert not (tmp_path / kept / "version-2").exists()
    assert list(tmp_path.glob(f"{kept}.set-aside-*/version-2/*"))


@pytest.mark.parametrize(("ip", "name"), [("10.0.0.7", "10-0-0-7.headless.test"), ("fd00::7", "fd00--7.headless.test")])
def test_a_broker_takes_the_first_name_that_resolves_to_it(monkeypatch, ip, name):
    monkeypatch.setattr(
        "socket.getaddrinfo", lambda host, _: [(0, 0, 0, "", (ip if host == f"{name}." else "10.9.9.9", 0))]
    )
    assert broker.own_name(ip, ["pod.test", "headless.test"]) == name


@pytest.mark.parametrize(("ip", "prefers_ipv6"), [("10.0.0.7", False), ("fd00::7", True)])
def test_jvm_flags_follow_the_address_family_and_no_variable_overrides_the_sizes(monkeypatch, ip, prefers_ipv6):
    environment = {"POD_IP": ip, "PULSAR_EXTRA_OPTS": "-Da=b", "BOOKIE_MEM": "-Xmx1g"}
    monkeypatch.setattr("os.environ", environment)
    monkeypatch.setattr("os.execv", lambda *_: None)
    common.launch("bookie")
    assert ("-Djava.net.preferIPv4Stack=false" in environment["PULSAR_EXTRA_OPTS"]) == prefers_ipv6
    assert "BOOKIE_MEM" not in environment
