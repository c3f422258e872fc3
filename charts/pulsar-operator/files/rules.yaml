groups:
  - name: pulsar
    rules:
      - alert: PulsarOperatorAbsent
        expr: >-
          absent(pulsar_operator_leading == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No operator is leading, so nothing guards, heals or scales Pulsar."
      - alert: PulsarNotReady
        expr: >-
          pulsar_operator_condition{type="Ready"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Clients cannot publish to {{ $labels.cluster_namespace }}/{{ $labels.cluster }}. Run kubectl pulsar doctor."
      - alert: PulsarStalled
        expr: >-
          pulsar_operator_condition{type="Stalled"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster_namespace }}/{{ $labels.cluster }} needs a person. Run kubectl pulsar status."
      - alert: PulsarCopiesMissing
        expr: >-
          pulsar_operator_under_replicated_ledgers > 0 or pulsar_operator_bookies_down > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster_namespace }}/{{ $labels.cluster }} has been short of copies for 30 minutes."
      - alert: PulsarOverloaded
        expr: >-
          pulsar_operator_guard_state{state="Capping"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The guard slows down topics of {{ $labels.cluster_namespace }}/{{ $labels.cluster }}. Its status names them."
      - alert: PulsarStorageSlow
        expr: >-
          pulsar_operator_guard_state{state="SlowStorage"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Clients of {{ $labels.cluster_namespace }}/{{ $labels.cluster }} wait for the storage, and no topic is to blame."
      - alert: PulsarBacklog
        expr: >-
          pulsar_operator_subscription_backlog_messages{cause!="DelayedDelivery"} > 1000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscription }} on {{ $labels.topic }} is behind: {{ $labels.cause }}."
      - alert: PulsarCertificateExpiring
        expr: >-
          pulsar_operator_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.certificate }} certificate of {{ $labels.cluster_namespace }}/{{ $labels.cluster }} expires within 7 days."
      - alert: PulsarBackupStopped
        expr: >-
          pulsar_operator_backup_overdue_timestamp_seconds < time()
        labels: {severity: warning}
        annotations:
          summary: "ZooKeeper of {{ $labels.cluster_namespace }}/{{ $labels.cluster }} has no recent snapshot. Its status says why."
      - alert: PulsarRestoreHeld
        expr: >-
          pulsar_operator_restore_held == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Since a restore, the bookies of {{ $labels.cluster_namespace }}/{{ $labels.cluster }} free no space. Its status says how to end that."
      - alert: PulsarJournalSlow
        expr: >-
          max by (cluster_namespace, cluster, pod) (bookie_journal_JOURNAL_SYNC{success="true", quantile="0.99"} > 50)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The journal of {{ $labels.cluster_namespace }}/{{ $labels.pod }} takes over 50 ms to sync. Give it a fast disk of its own."
      - alert: PulsarBookieHung
        expr: >-
          max by (cluster_namespace, cluster, pod) (min_over_time(bookkeeper_server_ADD_ENTRY_IN_PROGRESS[2m])) > 0
          unless sum by (cluster_namespace, cluster, pod) (increase(bookkeeper_server_ADD_ENTRY_count[2m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster_namespace }}/{{ $labels.pod }} finishes no write. Its disk may hang."
      - alert: PulsarBookieMemoryFull
        expr: >-
          jvm_memory_direct_bytes_used{component="bookie"} / jvm_memory_direct_bytes_max > 0.95
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster_namespace }}/{{ $labels.pod }} is about to run out of direct memory."
      - alert: PulsarDiskFilling
        expr: >-
          max by (cluster_namespace, cluster, pod) ({__name__=~"bookie_ledger_dir_.+_usage"}) > 80
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A ledger disk of {{ $labels.cluster_namespace }}/{{ $labels.pod }} is over 80% full. kubectl pulsar doctor names what fills it."
      - alert: PulsarEnsembleChurn
        expr: >-
          sum by (cluster_namespace, cluster) (increase(pulsar_managedLedger_client_bookkeeper_client_NUM_ENSEMBLE_CHANGE[5m])) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The brokers of {{ $labels.cluster_namespace }}/{{ $labels.cluster }} keep moving ledgers off failing bookies."
      - alert: PulsarZooKeeperSwamped
        expr: >-
          max by (cluster_namespace, cluster) (outstanding_requests{component="zookeeper"}) >= 100
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "ZooKeeper of {{ $labels.cluster_namespace }}/{{ $labels.cluster }} cannot keep up with its requests."
      - alert: PulsarZnodesGrowing
        expr: >-
          max by (cluster_namespace, cluster) (deriv(znode_count{component="zookeeper"}[5m])) >= 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "ZooKeeper of {{ $labels.cluster_namespace }}/{{ $labels.cluster }} gains over 20 znodes a second."
      - alert: PulsarConsumersBlocked
        expr: >-
          max by (cluster_namespace, cluster, topic, subscription) (pulsar_subscription_blocked_on_unacked_messages) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscription }} on {{ $labels.topic }} gets nothing until it acknowledges."
      - alert: PulsarDeadLetters
        expr: pulsar_operator_dead_letters > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topic }} holds {{ $value }} dead letters."
      - alert: PulsarReplicationBehind
        expr: pulsar_operator_replication_backlog > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pulsar_namespace }} of {{ $labels.cluster_namespace }}/{{ $labels.cluster }} has a lasting backlog for {{ $labels.peer }}."
