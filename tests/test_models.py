import pytest
import torch
from torch import nn

import bdlsparse as bs
from bdlsparse.method.models import build_model, describe_model


@pytest.mark.parametrize(
    ("make", "shape", "count"), [(bs.MLP200, (1, 28, 28), 199_210), (bs.ResNet20, (3, 32, 32), 272_474)]
)
def test_the_papers_architectures(make, shape, count):
    model = make(seed=0)
    assert sum(parameter.numel() for parameter in model.parameters()) == count
    assert model.eval()(torch.zeros(2, *shape)).shape == (2, 10)
    largest = max(model.parameters(), key=torch.numel)
    assert largest.std().item() == pytest.approx((2 / largest[0].numel()) ** 0.5, rel=0.02)
    torch.testing.assert_close(build_model(describe_model(model), seed=0).state_dict(), model.state_dict())


def test_an_altered_model_is_not_taken_for_ours():
    altered, hooked = bs.ResNet20(), bs.MLP200()
    altered.stem.norm = nn.GroupNorm(4, 16)
    hooked.register_forward_hook(lambda module, inputs, output: output * 2)
    assert describe_model(altered) is describe_model(hooked) is None
