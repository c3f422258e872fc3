"""A decision in words, for the status and for Events."""

from pulsar_operator.scaling.capacity import Capacity
from pulsar_operator.scaling.situation import Situation

NOT_HELPING = (
    "The brokers added last did not raise the throughput, so no more are added. "
    "Look for a limit that all brokers share: their nodes, the network, or the bookies' disks"
)


def _figures(seen: Situation, capacity: Capacity) -> str:
    if not seen.strain.short:
        return "that many were needed a short while ago"
    symptom = "cannot keep up with consumers" if seen.strain.by_backlog else "ran short of CPU or direct memory"
    share = sum(capacity.share(broker.demand) for broker in seen.brokers)
    return f"{', '.join(sorted(seen.strain.short)[:3])} {symptom}, and the demand would fill {share:.1f} brokers"


def explain_change(seen: Situation, capacity: Capacity, target: int, recommended: int) -> tuple[str, str]:
    """The reason and the message for going from the present count to `target`."""
    count = seen.fleet.count
    change = f"Scale from {count} to {target} brokers"
    if target > max(count, seen.floor):
        return "ScaleOut", f"{change}: {_figures(seen, capacity)}"
    if seen.scheduled >= target > count:
        return "Schedule", f"{change} for a scheduled peak"
    if target > count or count > seen.policy.max:
        return "Bounds", f"{change}, to be within min and max"
    return "ScaleIn", f"{change}: {recommended} can carry the load"


def explain_no_change(
    seen: Situation, capacity: Capacity, relieving: int, is_stuck: bool, has_steps: bool
) -> tuple[str, str]:
    fleet, strain = seen.fleet, seen.strain
    no_room = f"Kubernetes has no room for {fleet.without_room} of {fleet.count} brokers: add nodes or quota"
    at_maximum = f"{_figures(seen, capacity)}: raise spec.brokers.autoscale.max to {relieving}"
    is_scheduled = seen.scheduled >= fleet.count > seen.policy.min
    outcomes = (
        (strain.bookies, "BookiesSlow", f"More brokers would not help, because {strain.bookies}"),
        (is_stuck and seen.is_strained, "NotHelping", NOT_HELPING),
        (fleet.without_room, "NoRoom", no_room),
        (relieving > seen.policy.max, "AtMaximum", at_maximum),
        (fleet.starting or fleet.changing, "Changing", "Brokers are starting, or handing over their bundles"),
        (has_steps or strain.short, "Rebalance", "Spreading the load over the brokers that there are is enough"),
        (seen.silent or not seen.brokers, "NoData", f"No statistics from {', '.join(seen.silent[:3]) or 'brokers'}"),
        (strain.flat_out, "CatchingUp", "The brokers are working off their backlog quickly enough"),
        (is_scheduled, "Schedule", f"Keeping {fleet.count} brokers for a scheduled peak"),
    )
    steady = ("Steady", "The brokers keep up with what consumers take")
    return next(((reason, message) for applies, reason, message in outcomes if applies), steady)
