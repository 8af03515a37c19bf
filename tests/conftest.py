import pytest
import torch
from hypothesis import HealthCheck, settings

import bdlsparse as bs

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def subset():
    return bs.load_data("fmnist-subset")
