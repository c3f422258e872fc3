apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local-journal
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
# With Delete, the provisioner would wipe a disk as soon as its claim is deleted.
reclaimPolicy: Retain
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local-ledgers
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Retain
