"""The registry, monitoring, the report, health, erasure and rollback."""
