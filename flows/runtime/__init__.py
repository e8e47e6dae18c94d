"""What all flows share: decorators, the run context, artifacts, alerts and the Prefect server."""
