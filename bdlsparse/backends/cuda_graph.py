"""The fast PyTorch path for ResNet20: one flat update for all parameters and, on a GPU, one graph a step."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ..common.active_weights import Support
from ..common.devices import convolving_on
from ..common.model_handling import in_mode
from ..data.split import Split
from ..masks import Mask
from ..samplers.base import Settings, SGHMCSettings, updates_in
from .plain_torch import DenseEngine, batches_of

WARM_UP_STEPS = 3


class FusedEngine(DenseEngine):
    """Runs epochs on `model`, whose parameters it turns into channels-last views of one vector.

    With `mixed`, the forward and backward passes are in bfloat16. Weights, momenta and noise stay float32.
    """

    def __init__(
        self, model: nn.Module, data: Split, mask: Mask, support: Support, settings: Settings, mixed: bool
    ) -> None:
        super().__init__(model, data, support)
        self.settings, self.mixed = settings, mixed
        self.is_noisy = isinstance(settings, SGHMCSettings) and settings.temperature > 0
        everything = {name: torch.ones_like(value) for name, value in self.parameters.items()}
        self.keep = _flatten((everything | mask).values()).float()
        self.values = _flatten(parameter.detach() for parameter in self.parameters.values()) * self.keep
        self.velocity, self.noise = torch.zeros_like(self.values), torch.zeros_like(self.values)
        self.momenta = self._views(self.velocity)
        for name, view in self._views(self.values).items():
            self.parameters[name].data = view
        # A graph reads fixed addresses, so whatever changes between steps lives in tensors made here.
        self.rule = self.values.new_zeros(5)
        self.total = self.values.new_zeros(())
        self.replay: Callable[[Tensor, Tensor], None] | None = None
        if can_record(self.device) and len(data) >= settings.batch_size:
            self.replay = self._recorded_step()

    def run_epoch(self, order: Tensor, epoch: int, noise_seed: int) -> float:
        """One pass over the cases in `order`. The host waits for the device only for the mean loss."""
        batches = batches_of(order.to(self.device), self.settings.batch_size, batch_norm=True)
        rules = self.rule.new_tensor(updates_in(self.settings, epoch, len(batches), len(self.data)))
        self.total.zero_()
        with in_mode(self.model, training=True):
            for cases, rule in zip(batches, rules, strict=True):
                self.rule.copy_(rule)
                # Random numbers are drawn outside the graph, so that a seed means the same with and without.
                x, y = self.data.batch(cases)
                if self.is_noisy:
                    self.noise.normal_()
                step = self.replay if self.replay and len(cases) == self.settings.batch_size else self._step
                step(x, y)
        return float(self.total) / len(order)

    @torch.enable_grad()
    def _step(self, x: Tensor, y: Tensor) -> None:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed, cache_enabled=False):
            logits = self.model(x.contiguous(memory_format=torch.channels_last))
        loss = cross_entropy(logits.float(), y)
        gradient = _flatten(torch.autograd.grad(loss, list(self.parameters.values())))
        carry, push, decay, noise, move = self.rule
        self.velocity.mul_(carry).addcmul_(gradient.addcmul_(self.values, decay), push)
        self.velocity.addcmul_(self.noise, noise).mul_(self.keep)
        self.values.addcmul_(self.velocity, move)
        self.total.add_(loss.detach(), alpha=len(y))

    def _recorded_step(self) -> Callable[[Tensor, Tensor], None]:
        size = self.settings.batch_size
        x, y = self.data.x[:size].clone(memory_format=torch.channels_last), self.data.y[:size].clone()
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

    def _views(self, flat: Tensor) -> dict[str, Tensor]:
        """The inverse of `_flatten`."""
        pieces = flat.split([parameter.numel() for parameter in self.parameters.values()])
        return {
            name: piece.view(like.movedim(1, -1).shape).movedim(-1, 1) if like.ndim > 1 else piece
            for (name, like), piece in zip(self.parameters.items(), pieces, strict=True)
        }


def _flatten(tensors: Iterable[Tensor]) -> Tensor:
    """With the input channels last, which is how convolutions like their weights."""
    return torch.cat([(tensor.movedim(1, -1) if tensor.ndim > 1 else tensor).flatten() for tensor in tensors])


def can_record(device: torch.device) -> bool:
    return device.type == "cuda"


def record(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """A CUDA graph of `step`. Launching its hundreds of small kernels takes longer than running them."""
    with torch.cuda.device(device):
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(WARM_UP_STEPS):  # cuDNN and cuBLAS set themselves up, which cannot be recorded
                step()
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(graph, stream=side):
            step()
    return graph.replay
