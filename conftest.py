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

# These and the notebooks go first. If one began last, the other process would sit idle until it ended.
LONGEST_GROUPS = ("book", "test_install", "test_solutions")


def _group_of(item: pytest.Item) -> str:
    """A notebook's cells must run in one process, and the book should be built only once."""
    return "book" if item.path.parent.name == "book" else item.path.stem


def _is_long(item: pytest.Item) -> bool:
    return _group_of(item) in LONGEST_GROUPS or item.path.suffix == ".ipynb"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group_of(item)))
    items.sort(key=_is_long, reverse=True)
