"""Track, package and promote models. The only code that imports MLflow."""
