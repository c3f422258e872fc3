"""Why a resource is not carried out."""

from typing import TypeVar

from pydantic import ValidationError

from pulsar_operator.api.fields import Model, Object

M = TypeVar("M", bound=Model)


class Refusal(Exception):
    """The resource cannot be carried out. The message names the field and the cure, and ends up in `Stalled`."""

    def __init__(self, message: str, reason: str = "InvalidSpec") -> None:
        super().__init__(message)
        self.reason = reason


class Waiting(Exception):
    """For something that comes without a person, or that they may be about to apply."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def name_taken(obj: Object) -> Refusal:
    what = f"{obj['kind']} {obj['metadata']['name']}"
    return Refusal(f"{what} exists, and is not the operator's. Give this PulsarCluster another name", "NameTaken")


def _rejection_of(manifest: Object) -> str:
    return f"Kubernetes refused {manifest['kind']} {manifest['metadata']['name']};"


def rejection(manifest: Object, error: Exception) -> Refusal:
    return Refusal(f"{_rejection_of(manifest)} check podTemplate, quotas and policies: {error}", "Rejected")


def is_rejection_of(manifest: Object, message: str) -> bool:
    return message.startswith(_rejection_of(manifest))


def explain(error: ValidationError, root: str) -> str:
    """Name each field, but never its value: it could be a password."""
    return "; ".join(
        f"{'.'.join([root, *map(str, problem['loc'])])}: {problem['msg'].removeprefix('Value error, ')}"
        for problem in error.errors()[:5]
    )


def validated(model: type[M], value: Object, field: str = "spec") -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise Refusal(explain(error, field)) from None
