"""Shared by pytest and nbval: the smallest profile, no progress bars, and a cache that is thrown away."""

import atexit
import os
import shutil
import tempfile

os.environ["BDLSPARSE_PROFILE"] = "smoke"
os.environ["BDLSPARSE_PROGRESS"] = "off"
os.environ["BDLSPARSE_HOME"] = tempfile.mkdtemp(prefix="bdlsparse-test-")
atexit.register(shutil.rmtree, os.environ["BDLSPARSE_HOME"], ignore_errors=True)

collect_ignore_glob = ["notebooks/*.py"]
