"""Many settled clusters on a real API server. Their pods are objects only, and their ports are simulated."""
