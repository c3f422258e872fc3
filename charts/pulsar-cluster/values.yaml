# The spec of the PulsarCluster, which is named after the release. The API server checks it.
# `version` is required, so that a newer chart never upgrades Pulsar.
spec: {}

# For each kind, the specs by the resources' names. `cluster` is filled in.
tenants: {}
namespaces: {}
topics: {}
users: {}
