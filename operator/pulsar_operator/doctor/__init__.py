"""What `kubectl pulsar doctor` finds, as pure functions of what was read."""
