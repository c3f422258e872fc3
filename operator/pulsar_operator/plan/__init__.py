"""Pure: an observation to actions and status."""
