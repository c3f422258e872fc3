"""The overload guard's decisions, as pure functions."""
