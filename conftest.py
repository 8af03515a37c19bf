"""Shared by pytest and nbval: the smallest profile, no progress bars, and a cache that is thrown away."""

import atexit
import os
import shutil
import tempfile

import pytest

os.environ["BDLSPARSE_PROFILE"] = "smoke"
os.environ["BDLSPARSE_PROGRESS"] = "off"
os.environ["BDLSPARSE_HOME"] = tempfile.mkdtemp(prefix="bdlsparse-test-")
os.environ["OMP_NUM_THREADS"] = "1"  # two test processes share the cores
atexit.register(shutil.rmtree, os.environ["BDLSPARSE_HOME"], ignore_errors=True)

collect_ignore_glob = ["notebooks/*.py"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """A notebook's cells must run in one process, and the book should be built only once."""
    for item in items:
        group = "book" if item.path.parent.name == "book" else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
