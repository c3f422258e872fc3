"""The long lab tests. They need what tests/e2e needs."""

from tests.e2e.conftest import operator, pytest_runtest_makereport

__all__ = ["operator", "pytest_runtest_makereport"]
