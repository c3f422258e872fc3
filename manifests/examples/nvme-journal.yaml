# Fast disks where latency is decided, cheaper ones for capacity. Put in the names of your own storage classes.
apiVersion: pulsar-operator.dev/v1alpha1
kind: PulsarCluster
metadata:
  name: orders
spec:
  version: 4.0.7
  zookeeper:
    resources: {limits: {memory: 2Gi}}
    log: {size: 10Gi, storageClassName: nvme}
  bookies:
    replicas: 6
    resources: {requests: {cpu: 2}, limits: {memory: 8Gi}}
    journal: {size: 50Gi, storageClassName: nvme}
    ledgers: {size: 500Gi, storageClassName: standard, count: 2}
  brokers:
    resources: {requests: {cpu: 2}, limits: {memory: 8Gi}}
