"""The workspace's paths, and the logs that it stores."""
