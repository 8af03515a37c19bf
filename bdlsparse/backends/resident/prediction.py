"""Predicting with the kernels, one sample at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ...common.active_weights import Support
from ...data.split import Split, check_finite
from ...likelihoods import likelihood_of
from ...models import ResNet20
from ..plain_torch import OVERFLOW_MESSAGE, TorchPredictor
from .engine import ResidentEngine


class ResidentPredictor(TorchPredictor):
    def each_sample(self, x: Tensor) -> Iterator[Tensor]:
        check_finite(x)
        model = ResNet20(self.chains[0].support.shapes["head.bias"][0], seed=0).to(x.device)
        nothing = Split(x.new_zeros(1, *x.shape[1:]), torch.zeros(1, dtype=torch.long))
        engine = ResidentEngine(model, nothing, Support.of(model, {}), [1])
        for chain in self.chains:
            active = chain.support.gather(engine.indices).to(x.device)
            statistics = [
                torch.cat(
                    [chain.buffers[f"{name}.norm.running_{kind}"] for name in engine.layout.names], dim=1
                )
                for kind in ("mean", "var")
            ]
            engine.values.zero_()
            for values, moments in zip(chain.values, torch.stack(statistics, dim=1), strict=True):
                engine.values[active] = values.to(engine.values)
                engine.statistics.copy_(moments)
                prediction = likelihood_of(None).predict(engine.logits(x))
                if not prediction.isfinite().all():
                    raise ValueError(OVERFLOW_MESSAGE)
                yield prediction
