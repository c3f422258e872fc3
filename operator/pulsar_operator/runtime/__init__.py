"""Watches, work queue, Lease, health and metrics."""
