import os
import shutil

from toys import ROOT, python

USE_A_KERNEL = """
import numpy as np
from simd.noise import fill_normal
out = np.zeros(8, np.float32)
fill_normal(1, 0, out)
print(out.all(), sum(fill_normal.stats.cache_hits.values()), fill_normal.py_func.__code__.co_filename)
"""


def test_an_install_that_cannot_be_written_to_caches_elsewhere_or_still_works(tmp_path):
    kernels = tmp_path / "simd"
    shutil.copytree(
        ROOT / "bdlsparse" / "method" / "backends" / "simd",
        kernels,
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (kernels / "__pycache__").touch()  # a file in the folder's place stops root too, unlike permissions

    def run(home):
        environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
        return python(USE_A_KERNEL, cwd=tmp_path, env=environment).split()

    source = str(kernels / "noise.py")
    assert run(tmp_path / "home") == ["True", "0", source]
    assert run(tmp_path / "home") == ["True", "1", source]
    assert run(kernels / "__pycache__") == ["True", "0", source]
