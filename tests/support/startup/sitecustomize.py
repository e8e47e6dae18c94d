"""Python imports this in every process that a test starts, because it is on PYTHONPATH."""

import gc

# With the default threshold, garbage collection takes a third of the libraries' import time.
gc.set_threshold(200_000)
