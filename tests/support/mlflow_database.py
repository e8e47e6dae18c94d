"""An empty MLflow database that is migrated once, and copied by the tests that need one."""

import shutil

from support.shared_directory import build_shared_directory


def copy_mlflow_database(tmp_path_factory, directory):
    """Copy the database into `directory`, such as `workspace.mlflow_directory`; return its path."""
    template_directory = build_shared_directory(
        tmp_path_factory, "mlflow-database", _create_database
    )
    directory.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(template_directory / "mlflow.db", directory / "mlflow.db")


def _create_database(directory):
    from recsys.operations.registry.local_store import open_local_store  # imports MLflow

    open_local_store(directory)
