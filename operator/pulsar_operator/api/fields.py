"""Building blocks of the resource models: the base class, CEL rules and quantities."""

from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, Self

import durationpy
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, WithJsonSchema
from pydantic.alias_generators import to_camel

Object = dict[str, Any]
MIB = 1 << 20


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
    )

    def dump(self) -> Object:
        return self.model_dump(by_alias=True, exclude_none=True, mode="json")

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


def rule(expression: str, message: str, field_path: str | None = None) -> Object:
    return {"rule": expression, "message": message} | ({"fieldPath": field_path} if field_path else {})


def validations(*rules: Object) -> Object:
    return {"x-kubernetes-validations": list(rules)}


def checked(expression: str, message: str) -> Any:
    return Field(json_schema_extra=validations(rule(expression, message)))


def keyed_by(name: str) -> Any:
    """For a list whose items must differ in that field."""
    return Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [name]})


@lru_cache(maxsize=1024, typed=True)
def amount(quantity: str | float) -> Decimal:
    # It takes half a second to import, which most commands of the plugin need not pay.
    from kubernetes.utils import parse_quantity

    return Decimal(parse_quantity(str(quantity)))


def mebibytes(quantity: str | float) -> int:
    return int(amount(quantity)) // MIB


def _canonical_size(quantity: str | int) -> str:
    """One spelling for each size, so that respelling it restarts nothing."""
    size = int(amount(quantity))
    for unit in ("Ti", "Gi", "Mi", "Ki", "T", "G", "M", "k"):
        if size % amount(f"1{unit}") == 0:
            return f"{size // amount(f'1{unit}')}{unit}"
    return str(size)


def _canonical_cpu(quantity: str | float) -> str:
    millicores = int(amount(quantity) * 1000)
    if not 1 <= millicores <= 1_024_000:
        raise ValueError("write between 1m and 1024 cores, such as 500m, 0.5 or 2")
    return f"{millicores}m" if millicores % 1000 else str(millicores // 1000)


def size_between(least: str, most: str) -> WithJsonSchema:
    size = "quantity(string(self))"
    in_range = rule(
        f"isQuantity(string(self)) && !{size}.isLessThan(quantity('{least}')) "
        f"&& !{size}.isGreaterThan(quantity('{most}'))",
        f"write a size from {least} to {most}, with a unit such as Mi, Gi or G "
        "(a bare number counts bytes, m means thousandths of a byte, and GB or gi is no unit)",
    )
    return WithJsonSchema({"x-kubernetes-int-or-string": True, "maxLength": 32} | validations(in_range))


def duration(text: str) -> timedelta:
    return timedelta(seconds=durationpy.from_str("".join(text.lower().split())).total_seconds())


def duration_between(least: str, most: str) -> tuple[Any, ...]:
    cure = f"write a time from {least} to {most}, in s, m, h or d, such as 90s, 10m or 1h30m"

    def check(text: str) -> str:
        if not duration(least) <= duration(text) <= duration(most):
            raise ValueError(cure)
        return text

    spelling = checked(r"self.matches('^\\s*([0-9]{1,7}([.][0-9]+)? ?[smhdSHD]\\s*)+$')", cure)
    return Field(max_length=32), spelling, AfterValidator(check)


def _moment(text: str) -> str:
    try:
        return datetime.fromisoformat(text.strip().upper()).isoformat()
    except ValueError as error:
        raise ValueError(f"write a date and time that exist ({error})") from None


Moment = Annotated[
    str,
    Field(max_length=48),
    checked(
        r"self.matches('^\\s*[0-9]{4}(-[0-9]{2}){2}[Tt ][0-9]{2}(:[0-9]{2}){1,2}([.][0-9]+)?"
        r"([Zz]|[-+][0-9:]{2,5})\\s*$')",
        "write a date and time with its zone, such as 2030-01-31T22:00Z or 2030-01-31T23:00+01:00",
    ),
    AfterValidator(_moment),
]
Size = Annotated[str | int, AfterValidator(_canonical_size)]
# int-or-string would refuse `cpu: 0.5`, so the schema names no type.
Cpu = Annotated[
    str | float,
    AfterValidator(_canonical_cpu),
    WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True, "pattern": r"^([0-9]*\.?[0-9]+|[0-9]+m)$"}),
]
ObjectName = Annotated[
    str,
    Field(max_length=253),
    checked("self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')", "write a name of lower-case letters, digits, - and ."),
]
