"""Tenants, namespaces, topics and users: one pass for each resource, and two for each cluster."""
