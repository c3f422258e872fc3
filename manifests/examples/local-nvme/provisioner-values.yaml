# Values for the Helm chart of kubernetes-sigs/sig-storage-local-static-provisioner.
# It makes one PersistentVolume for each mount point under hostDir.
classes:
  - name: local-journal
    hostDir: /mnt/pulsar-journal
    volumeMode: Filesystem
  - name: local-ledgers
    hostDir: /mnt/pulsar-ledgers
    volumeMode: Filesystem
nodeSelector:
  pulsar-storage: nvme
tolerations:
  - {key: pulsar-storage, operator: Exists, effect: NoSchedule}
