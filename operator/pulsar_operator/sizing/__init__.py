"""Pure: resources and message size to JVM memory, caches and limits."""
