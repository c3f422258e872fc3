"""Keeps the policies that a resource sets, or has set. Any other is left as it is, so adoption removes nothing."""

import asyncio
from collections.abc import Mapping

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.api.declared import is_topic_path
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.guard import TOPIC_SCHEME, Rate
from pulsar_operator.api.policies import Policies
from pulsar_operator.controllers.declared.work import Work, refusal_by_pulsar
from pulsar_operator.guard.caps import is_ours
from pulsar_operator.render.policies import ENDPOINTS, PUBLISH_RATE, Bodies, is_met


def unsafe_quorum(work: Work, spec: Policies) -> Refusal | None:
    link = work.site.link
    if spec.quorum and spec.quorum.ensemble > link.bookies:
        return Refusal(f"spec.quorum.ensemble exceeds the cluster's {link.bookies} bookies: lower it, or add bookies")
    if spec.quorum and spec.quorum.write > spec.quorum.ack and link.quorum and link.quorum.write == link.quorum.ack:
        return Refusal(
            "spec.quorum.ack is below write, and these brokers keep no memory for a bookie that lags behind. "
            "Raise it to write, or give the PulsarCluster a spec.quorum whose ack is below its write"
        )
    return None


async def _is_under_a_cap(work: Work, wanted: object, found: object) -> bool:
    """The guard then gets the declared rate, and puts it in place when it lets go."""
    target = TOPIC_SCHEME * is_topic_path(work.path) + work.path
    if not found or not is_ours(Rate.model_validate(found)):
        return False
    return await work.site.guard.take_as_theirs(target, Rate.model_validate(wanted) if wanted else None)


async def _differences(work: Work, wanted: Bodies) -> list[str]:
    found = await asyncio.gather(*(work.site.api.policy(work.path, field) for field in wanted))
    differing = {field: each for field, each in zip(wanted, found, strict=True) if not is_met(wanted[field], each)}
    if PUBLISH_RATE in differing and await _is_under_a_cap(work, wanted[PUBLISH_RATE], differing[PUBLISH_RATE]):
        del differing[PUBLISH_RATE]
    return [*differing]


async def _write(work: Work, wanted: Bodies, fields: list[str]) -> dict[str, Refusal]:
    refused = {}
    for field in fields:
        try:
            await work.site.api.set_policy(work.path, field, wanted[field])
        except BrokerError as error:
            refused[field] = refusal_by_pulsar(error, f"spec.{field}")
    return refused


async def keep_policies(
    work: Work, declared: Bodies, is_new: bool, held: Mapping[str, Refusal | None], unset: Bodies | None = None
) -> None:
    """A field with a refusal in `held` stays as it is. `unset` has the body for one that cannot be removed."""
    earlier, skipped = work.status.get("managed", []), {field for field, refusal in held.items() if refusal}
    work.refusals += filter(None, held.values())
    removed = {field: (unset or {}).get(field) for field in earlier if field not in declared and field in ENDPOINTS}
    wanted = {field: body for field, body in (removed | declared).items() if field not in skipped}
    work.status["managed"] = sorted({*earlier, *wanted})
    async with work.site.turn(work.path):
        differing = [field for field in wanted if field in declared] if is_new else await _differences(work, wanted)
        work.changes += differing
        refused = await _write(work, wanted, differing)
        # Retention and the quotas check each other, so the order that works depends on the direction.
        if 0 < len(refused) < len(differing):
            refused = await _write(work, wanted, [*refused])
    work.refusals += refused.values()
    work.status["managed"] = [each for each in work.status["managed"] if each not in removed or each in refused]
