"""Pure: a blueprint to manifests."""
