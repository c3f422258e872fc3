"""A Kubernetes operator for Apache Pulsar."""
