"""Pure functions that each pass calls again with the same arguments. In tests, they answer those from memory."""

import sys
from collections import deque
from functools import lru_cache
from operator import indexOf
from types import FunctionType

import javaproperties
from jwt.algorithms import ECAlgorithm

from pulsar_operator.pki import certificates, keys
from pulsar_operator.plan.children import contains
from pulsar_operator.render.blueprint import digest
from tests.unit.fake_kube import copied

CALLS_KEPT = 200
CALLERS = ("pulsar_operator.", "tests.unit.world")


def _by_equality(function, keep=copied):
    """As `lru_cache`, for arguments that have no hash. `keep` shields them from later changes."""
    calls, answers = deque(), deque()

    def remembering(*arguments, **options):
        try:
            # `deque.index` would spell out every argument for its error.
            at = indexOf(calls, (arguments, options))
        except ValueError:
            at = None
        if at is None:
            call, answer = keep((arguments, options)), function(*arguments, **options)
            if len(calls) == CALLS_KEPT:
                calls.clear()
                answers.clear()
            calls.append(call)
            answers.append(answer)
        else:
            # Passes call in the same order, so the next search begins where this one ended.
            calls.rotate(-at - 1)
            answers.rotate(-at - 1)
        return answers[-1]

    return remembering


def _unwrapped(function):
    """A twin of a recursive function whose calls to itself stay with the twin."""
    scope = dict(function.__globals__)
    scope[function.__name__] = FunctionType(function.__code__, scope, argdefs=function.__defaults__)
    return scope[function.__name__]


def _to_the_second(checked):
    """A certificate's times have no fractions."""
    return lambda pair, trusted, hosts, at: checked(pair, trusted, hosts, at.replace(microsecond=0))


def _replace(patch, function, replacement):
    for name, module in list(sys.modules.items()):
        if name.startswith(CALLERS) and vars(module).get(function.__name__) is function:
            patch.setattr(module, function.__name__, replacement)


def remember_answers(patch):
    _replace(patch, digest, _by_equality(digest))
    _replace(patch, contains, _by_equality(_unwrapped(contains)))
    _replace(patch, keys.load, lru_cache(keys.load))
    _replace(patch, certificates.serving, _by_equality(certificates.serving))
    _replace(patch, certificates.checked, _to_the_second(_by_equality(certificates.checked)))
    patch.setattr(javaproperties, "dumps", _by_equality(javaproperties.dumps))
    patch.setattr(ECAlgorithm, "verify", _by_equality(ECAlgorithm.verify, keep=tuple))
