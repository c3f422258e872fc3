"""Which changes of `spec.version` Pulsar supports."""

from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.names import RELEASE_ANNOTATION, Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.record import Record

# For each major version, the earliest release of each line from which Apache says to enter it.
_ENTRANCES = {5: ("4.0.13", "4.2.4")}


def _numbers(release: str) -> tuple[int, ...]:
    return tuple(map(int, release.split(".")))


def _major(release: str) -> int:
    return _numbers(release)[0]


def _may_enter(major: int, running: str) -> bool:
    have, entrances = _numbers(running), list(map(_numbers, _ENTRANCES.get(major, ())))
    return not entrances or have >= max(entrances) or any(have[:2] == each[:2] and have >= each for each in entrances)


def _obstacle(record: Record, running: str, wanted: str) -> str | None:
    major, step = _major(wanted), _major(wanted) - _major(running)
    if step > 1:
        return f"Pulsar moves one major version at a time. Go to {_major(running) + 1}.x first, and let that finish"
    if step == 1 and not _may_enter(major, running):
        return f"go to {' or '.join(_ENTRANCES[major])}, or a later patch of those, first, and let that finish"
    if step < 0 and wanted != record.way_back:
        way_back = f", which was {record.way_back}" if record.way_back else ", and there is none"
        return f"a major version is left only for the release that ran before it{way_back}"
    return None


def check_hop(record: Record, wanted: str) -> None:
    releases = record.releases or ()
    for running in releases:
        if wanted not in releases and (obstacle := _obstacle(record, running, wanted)):
            raise Refusal(f"spec.version cannot go from {running} to {wanted}: {obstacle}", "VersionUnsupported")


def with_releases(seen: Observation, record: Record) -> Record:
    """One counts from when a pod has started on it, so a mistyped version is reverted freely."""
    pods = [pod for component in Component for pod in seen.pods(component)]
    present = {release for pod in pods if (release := pod.annotation(RELEASE_ANNOTATION))}
    started = {release for pod in pods if pod.started and (release := pod.annotation(RELEASE_ANNOTATION))}
    if not started:
        return record
    before = record.releases or ()
    releases = sorted(started | present.intersection(before), key=_numbers)
    earlier = [release for release in (*before, *releases) if _major(release) < _major(releases[-1])]
    return record.but(releases=tuple(releases), way_back=max(earlier, key=_numbers, default=record.way_back))
