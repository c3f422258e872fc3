# For `promtool test rules`. In each group, the pod or cluster named "fine" comes close and must not alert.
rule_files: [../../charts/pulsar-operator/files/rules.yaml]
tests:
  - interval: 30s
    input_series:
      - {series: 'pulsar_operator_leading', values: 1x60 0x60}
      - {series: 'pulsar_operator_condition{cluster="a", type="Ready"}', values: 0x120}
      - {series: 'pulsar_operator_condition{cluster="a", type="Stalled"}', values: 1x120}
      - {series: 'pulsar_operator_condition{cluster="fine", type="Ready"}', values: 1x50 0x6 1x70}
      - {series: 'pulsar_operator_under_replicated_ledgers{cluster="a"}', values: 0x120}
      - {series: 'pulsar_operator_bookies_down{cluster="a"}', values: 1x120}
      - {series: 'pulsar_operator_guard_state{cluster="a", state="Capping"}', values: 1x120}
      - {series: 'pulsar_operator_guard_state{cluster="b", state="SlowStorage"}', values: 1x120}
      - {series: 'pulsar_operator_guard_state{cluster="fine", state="Watching"}', values: 1x120}
      - {series: 'pulsar_operator_subscription_backlog_messages{cluster="a", cause="NoConsumer"}', values: 5000x120}
      - {series: 'pulsar_operator_subscription_backlog_messages{cluster="fine", cause="DelayedDelivery"}', values: 5000x120}
      - {series: 'pulsar_operator_certificate_expiry_timestamp_seconds{cluster="a"}', values: 500000x130}
      - {series: 'pulsar_operator_certificate_expiry_timestamp_seconds{cluster="fine"}', values: 700000x130}
      - {series: 'pulsar_operator_backup_overdue_timestamp_seconds{cluster="a"}', values: 2100x130}
      - {series: 'pulsar_operator_backup_overdue_timestamp_seconds{cluster="fine"}', values: 60+30x130}
      - {series: 'pulsar_operator_restore_held{cluster="a"}', values: 1x130}
      - {series: 'pulsar_operator_restore_held{cluster="fine"}', values: 1x100 0x30}
      - {series: 'bookie_journal_JOURNAL_SYNC{cluster="a", success="true", quantile="0.99"}', values: 80x120}
      - {series: 'bookie_journal_JOURNAL_SYNC{cluster="fine", success="true", quantile="1.0"}', values: 80x120}
      - {series: 'bookkeeper_server_ADD_ENTRY_IN_PROGRESS{cluster="a"}', values: 3x120}
      - {series: 'bookkeeper_server_ADD_ENTRY_count{cluster="a", thread="0"}', values: 9x120}
      - {series: 'bookkeeper_server_ADD_ENTRY_IN_PROGRESS{cluster="fine"}', values: 3x120}
      - {series: 'bookkeeper_server_ADD_ENTRY_count{cluster="fine", thread="0"}', values: 9+1x120}
      - {series: 'jvm_memory_direct_bytes_used{cluster="a", component="bookie"}', values: 97x120}
      - {series: 'jvm_memory_direct_bytes_max{cluster="a", component="bookie"}', values: 100x120}
      - {series: 'jvm_memory_direct_bytes_used{cluster="fine", component="bookie"}', values: 90x120}
      - {series: 'jvm_memory_direct_bytes_max{cluster="fine", component="bookie"}', values: 100x120}
      - {series: 'bookie_ledger_dir__volumes_ledgers_usage{cluster="a"}', values: 10x120}
      - {series: 'bookie_ledger_dir__volumes_ledgers_1_usage{cluster="a"}', values: 85x120}
      - {series: 'bookie_ledger_dir__volumes_ledgers_usage{cluster="fine"}', values: 79x120}
      - {series: 'pulsar_managedLedger_client_bookkeeper_client_NUM_ENSEMBLE_CHANGE{cluster="a"}', values: 0+49x120}
      - {series: 'pulsar_managedLedger_client_bookkeeper_client_NUM_ENSEMBLE_CHANGE{cluster="fine"}', values: 0x50 900x70}
      - {series: 'outstanding_requests{cluster="a", component="zookeeper"}', values: 300x120}
      - {series: 'znode_count{cluster="a", component="zookeeper"}', values: 0+900x120}
      - {series: 'znode_count{cluster="fine", component="zookeeper"}', values: 0+300x120}
      - {series: 'pulsar_subscription_blocked_on_unacked_messages{cluster="a"}', values: 1x120}
      - {series: 'pulsar_operator_dead_letters{cluster="a"}', values: 0x121 1x2}
      - {series: 'pulsar_operator_dead_letters{cluster="fine"}', values: 0x123}
      - {series: 'pulsar_operator_replication_backlog{cluster="a"}', values: 1x120}
      - {series: 'pulsar_operator_replication_backlog{cluster="fine"}', values: 0x50 3x6 0x70}
    promql_expr_test:
      - expr: count(ALERTS{alertname="PulsarOperatorAbsent"})
        eval_time: 29m
      - expr: count(max_over_time(ALERTS{cluster="fine", alertstate="firing"}[1h]))
        eval_time: 61m
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 61m
        exp_samples: [{labels: "{}", value: 20}]
