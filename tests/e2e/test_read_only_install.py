"""The package runs where neither its own directory nor a home directory is writable."""

import shutil
import sys
from pathlib import Path

from support.services import run_without_home_directory

ROOT = Path(__file__).parents[2]
FIT_SCRIPT = """
import numpy, recsys.models
from scipy.sparse import csr_matrix
recsys.models.ImplicitALS().fit(csr_matrix(numpy.eye(3)))
print(recsys.models.__file__)
"""


def test_estimator_fits_without_kernel_cache(tmp_path):
    shutil.copytree(
        ROOT / "recsys", tmp_path / "recsys", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in list(tmp_path.rglob("__init__.py")):
        package.with_name("__pycache__").touch()  # a file, as root ignores permissions
    process = run_without_home_directory(sys.executable, "-c", FIT_SCRIPT, cwd=tmp_path)
    assert Path(process.stdout.strip()).is_relative_to(tmp_path)
    assert process.stderr.count("NUMBA_CACHE_DIR") == 1
