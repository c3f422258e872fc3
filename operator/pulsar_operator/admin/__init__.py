"""All I/O with Pulsar, BookKeeper and ZooKeeper."""
