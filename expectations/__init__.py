"""Great Expectations suites. A copy in the workspace's expectations folder takes precedence."""
