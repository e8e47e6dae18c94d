"""A plug-in for `make quick`: importing a library of the slower tiers raises ImportError."""

import sys

for module_name in ("great_expectations", "mlflow", "prefect"):
    sys.modules[module_name] = None
