"""Keeps secrets out of a support archive. Any free text that a user put into the spec is taken for one."""

import re
from collections.abc import Iterator
from typing import Any

from pulsar_operator.api.fields import Object

HIDDEN = "<hidden>"
SHORTEST_IN_TEXT = 4
_HARMLESS = re.compile(r"true|false|-?[0-9.]*", re.IGNORECASE)
_SECRET_NAME = r"pass(?:word|wd|\b)|pwd|secret|credential|token|key\b"
_SECRETS_IN_TEXT = re.compile(
    r"eyJ[\w-]+\.[\w-]+\.[\w-]*|-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----"
    r"|(?<=://)[^/\s:@]+:[^/\s@]+(?=@)",
    re.DOTALL,
)
_ASSIGNMENT = re.compile(
    rf"""((?:{_SECRET_NAME})\w*\\?["']?[ \t]*[=:][ \t]*|\b(?:Bearer|Basic) )(?:\\?"[^"\n]*"|'[^'\n]*'|[^\s,]+)""",
    re.IGNORECASE,
)
# Parts of a pod template that can hold a secret. Images, names and selectors cannot.
_FREE_IN_POD = ("value", "args", "command", "annotations")


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        yield from (leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in _leaves(item))
    else:
        yield str(value)


class Redaction:
    def __init__(self, spec: Object) -> None:
        self._texts: set[str] = set()
        self.spec = {name: self._tier(part) if isinstance(part, dict) else part for name, part in spec.items()}

    def _hide(self, name: str, value: Any) -> Any:
        if _HARMLESS.fullmatch(str(value)) and not re.search(_SECRET_NAME, name, re.IGNORECASE):
            # Where its name says little, a number is hidden, but not hunted through the logs.
            return value if name.isalnum() and not name.isupper() else HIDDEN
        for text in _leaves(value):
            self._texts |= {text.strip(), text.partition("=")[2]}
        return HIDDEN

    def _flag(self, flag: str) -> str:
        name, equals, value = flag.partition("=")
        if flag.startswith("-XX:") and _HARMLESS.fullmatch(value):
            return flag
        return f"{name}={self._hide(name, value)}" if equals else str(self._hide("", flag))

    def _pod(self, value: Any) -> Any:
        if isinstance(value, dict):
            name = str(value.get("name", ""))
            return {
                key: self._hide(name, item) if key in _FREE_IN_POD else self._pod(item) for key, item in value.items()
            }
        return list(map(self._pod, value)) if isinstance(value, list) else value

    def _tier(self, tier: Object) -> Object:
        hidden = {
            "config": {key: self._hide(key, value) for key, value in tier.get("config", {}).items()},
            "jvmOptions": list(map(self._flag, tier.get("jvmOptions", []))),
            "podTemplate": self._pod(tier.get("podTemplate")),
        }
        return {key: hidden.get(key, value) for key, value in tier.items()}

    def text(self, text: str) -> str:
        for secret in sorted((each for each in self._texts if len(each) >= SHORTEST_IN_TEXT), key=len, reverse=True):
            text = text.replace(secret, HIDDEN)
        return _ASSIGNMENT.sub(rf"\1{HIDDEN}", _SECRETS_IN_TEXT.sub(HIDDEN, text))

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.data(item) for key, item in value.items()}
        return (
            list(map(self.data, value))
            if isinstance(value, list)
            else self.text(value)
            if isinstance(value, str)
            else value
        )
