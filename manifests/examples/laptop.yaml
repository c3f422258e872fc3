# One of everything, on one node, in 3 GiB of memory. There is one copy of each message.
apiVersion: pulsar-operator.dev/v1alpha1
kind: PulsarCluster
metadata:
  name: laptop
spec:
  version: 4.0.7
  zookeeper:
    replicas: 1
    data: {size: 1Gi}
  bookies:
    replicas: 1
    resources: {limits: {memory: 1Gi}}
    journal: {size: 1Gi}
    ledgers: {size: 5Gi}
  autoRecovery:
    replicas: 0
  brokers:
    replicas: 1
    resources: {limits: {memory: 1Gi}}
