"""The fast PyTorch path for ResNet20: one flat update for all parameters and, on a GPU, one graph a step."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from ..common.active_weights import Support
from ..common.devices import convolving_on
from ..common.model_handling import in_mode
from ..data.split import Split
from ..likelihoods import Likelihood
from ..samplers.update import Update
from .plain_torch import TorchEngine

WARM_UP_STEPS = 3


class FusedEngine(TorchEngine):
    """Turns the parameters of `model` into channels-last views of one vector.

    With `mixed`, both passes are in bfloat16. Weights, momenta and noise stay float32.
    """

    def __init__(
        self,
        model: nn.Module,
        data: Split,
        support: Support,
        sizes: list[int],
        likelihood: Likelihood,
        mixed: bool,
    ) -> None:
        super().__init__(model, data, support, sizes, likelihood)
        self.mixed = mixed
        everything = {name: torch.ones_like(value) for name, value in self.parameters.items()}
        self.keep = _flatten((everything | self.keeps).values())
        self.values = _flatten(parameter.detach() for parameter in self.parameters.values())
        self.velocity, self.noise = torch.zeros_like(self.values), torch.zeros_like(self.values)
        self.momenta = self._views(self.velocity)
        for name, view in self._views(self.values).items():
            self.parameters[name].data = view
        self.active = support.gather(self._views(torch.arange(len(self.values)))).to(self.device)
        # A graph reads fixed addresses, so whatever changes between steps lives in tensors made here.
        self.rule = self.values.new_zeros(len(Update._fields))
        self.total = self.values.new_zeros(())
        self.replay = self._recorded_step() if can_record(self.device) else None

    def run_epoch(self, order: Tensor, updates: list[Update], noise_seed: int) -> float:
        """The host waits for the device only at the start, and for the mean loss."""
        self.total.zero_()
        batches = order.to(self.device).split(self.sizes)
        rules = self.rule.new_tensor(updates)
        with in_mode(self.model, training=True), convolving_on(self.device, tune=True):
            for cases, update, rule in zip(batches, updates, rules, strict=True):
                self.rule.copy_(rule)
                # Random numbers are drawn outside the graph, so that a seed means the same with and without.
                x, y = self.data.batch(cases)
                if update.noise:
                    self.noise.normal_()
                (self.replay if self.replay and len(cases) == self.sizes[0] else self._step)(x, y)
        return float(self.total) / len(order)

    def get_state(self) -> tuple[Tensor, Tensor]:
        return self.values[self.active].cpu(), self.velocity[self.active].cpu()

    def _views(self, flat: Tensor) -> dict[str, Tensor]:
        """The inverse of `_flatten`."""
        pieces = flat.split([parameter.numel() for parameter in self.parameters.values()])
        return {
            name: piece.view(like.movedim(1, -1).shape).movedim(-1, 1) if like.ndim > 1 else piece
            for (name, like), piece in zip(self.parameters.items(), pieces, strict=True)
        }

    @torch.enable_grad()
    def _step(self, x: Tensor, y: Tensor) -> None:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed, cache_enabled=False):
            logits = self.model(x.contiguous(memory_format=torch.channels_last))
        loss = self.loss(logits.float(), y)
        gradient = _flatten(torch.autograd.grad(loss, list(self.parameters.values())))
        Update(*self.rule).apply(self.values, self.velocity, gradient, self.noise, self.keep)
        self.total.add_(loss.detach(), alpha=len(y))

    def _recorded_step(self) -> Callable[[Tensor, Tensor], None]:
        size = self.sizes[0]
        x = self.data.x[:size].clone(memory_format=torch.channels_last)
        y = self.data.y[:size].clone()
        # While the rule is all zeros a step moves no weight, but BatchNorm's statistics must be put back.
        buffers = [(buffer, buffer.clone()) for buffer in self.model.buffers()]
        with in_mode(self.model, training=True), convolving_on(self.device, tune=True):
            run_graph = record(lambda: self._step(x, y), self.device)
        for buffer, before in buffers:
            buffer.copy_(before)

        def replay(new_x: Tensor, new_y: Tensor) -> None:
            x.copy_(new_x)
            y.copy_(new_y)
            run_graph()

        return replay


def _flatten(tensors: Iterable[Tensor]) -> Tensor:
    """With the input channels last, which is how convolutions like their weights."""
    return torch.cat([(tensor.movedim(1, -1) if tensor.ndim > 1 else tensor).flatten() for tensor in tensors])


def can_record(device: torch.device) -> bool:
    return device.type == "cuda"


def record(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """A CUDA graph of `step`. Launching its hundreds of small kernels takes longer than running them."""
    with torch.cuda.device(device):
        graph = torch.cuda.CUDAGraph()
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(WARM_UP_STEPS):  # cuDNN and cuBLAS set themselves up, which cannot be recorded
                step()
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(graph, stream=side):
            step()
    return graph.replay
