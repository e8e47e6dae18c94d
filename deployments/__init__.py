"""The deployments, as data for `recsys up` and for `prefect deploy`."""
