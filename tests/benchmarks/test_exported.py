import gc
import os

import numpy as np
import pytest
from toys import cases, chain_of, mlp

import bdlsparse as bs
from bdlsparse.benchmarks import exported


@pytest.mark.skipif(
    bool(exported.missing_tools()) and not os.environ.get("CI"), reason="needs cc, GSL and ONNX"
)
def test_every_contestant_computes_the_same_prediction():
    ensemble, case = bs.Ensemble(chain_of(mlp(), 0.6, 3)), cases().x[:1]
    contestants = [exported.in_gsl(ensemble, case, layout) for layout in ("csr", "csc")]
    contestants += [exported.in_c(ensemble, case)[0], exported.in_onnxruntime(ensemble, case)]
    gc.collect()
    for predict in contestants * 2:
        np.testing.assert_allclose(predict(), ensemble.predict(case, backend="torch")[0], atol=1e-6)
