"""SGHMC for a training loop of the user's own."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from ..common.checks import check_count
from ..masks import check_mask, mask_of_zeros, without_frozen
from .defaults import prior_precision_for
from .sghmc import SGHMCSettings

_SETTINGS = ("friction", "prior_precision", "temperature")


class SGHMC(torch.optim.Optimizer):
    """SGHMC as an optimizer, for any loop that backpropagates a *mean* negative log likelihood.

    `SGHMCSettings` gives the step, its symbols, and the distribution that it samples.

    >>> model = torch.nn.Linear(3, 1)
    >>> sampler = bs.SGHMC(model.named_parameters(), lr=0.01, num_data=100)
    >>> model(torch.randn(10, 3)).square().mean().backward()  # a mean loss, without the prior
    >>> sampler.step()

    Args:
        params: `model.named_parameters()`. Without a mask, plain parameters or groups will do.
        lr: ℓ. PyTorch's schedulers can change it.
        num_data: N, the size of the whole training set.
        friction: η, above 0 and at most 1.
        prior_precision: λ; by default it follows the weights that feed a unit. Leave the prior out of the
        loss.
        temperature: T, which is 1 for the posterior.
        mask: the weights to keep. The others are set to zero at once. By default, those that are not zero.
        generator: the source of the noise; by default PyTorch's global one.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 0.01,
        *,
        num_data: int,
        friction: float = 0.1,
        prior_precision: float | None = None,
        temperature: float = 1.0,
        mask: Mapping[str, Tensor] | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        check_count("num_data", num_data)
        params = list(params)
        named: dict[str, Tensor] = dict(entry for entry in params if isinstance(entry, tuple))
        if mask and not named:
            raise ValueError("A mask finds its parameters by name: pass model.named_parameters().")
        defaults = {"lr": lr, "num_data": num_data, "friction": friction, "temperature": temperature}
        super().__init__(list(named.values()) or params, defaults)
        self.generator = generator
        if not named:
            named = {str(id(p)): p for group in self.param_groups for p in group["params"]}
        if mask is None:
            mask = mask_of_zeros({name: p for name, p in named.items() if p.ndim > 1 and p.requires_grad})
        mask = without_frozen(check_mask(mask, named), named)
        if prior_precision is None:
            prior_precision = prior_precision_for(named, mask)
        # This checks the settings, before any weight is changed.
        SGHMCSettings(lr=lr, friction=friction, prior_precision=prior_precision, temperature=temperature)
        self.defaults["prior_precision"] = prior_precision
        for group in self.param_groups:
            group.setdefault("prior_precision", prior_precision)
        for name, keep in mask.items():
            named[name].detach().masked_fill_(~keep, 0)
            self.state[named[name]]["mask"] = keep.to(named[name].dtype)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "generator": self.generator}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """The mask that this optimizer was given stays. A state with another mask is refused."""
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        masks = {p: self.state[p]["mask"] for p in parameters if "mask" in self.state.get(p, {})}
        indices = [index for group in state_dict["param_groups"] for index in group["params"]]
        for parameter, index in zip(parameters, indices, strict=False):
            loaded = state_dict["state"].get(index, {}).get("mask")
            if parameter in masks and loaded is not None and not masks[parameter].equal(loaded.to(parameter)):
                raise ValueError(
                    "The state has another mask. Make the optimizer with that mask, or with none."
                )
        super().load_state_dict(state_dict)
        for parameter, keep in masks.items():
            self.state[parameter]["mask"] = keep

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Move every parameter that has a gradient by one step."""
        with torch.enable_grad():
            loss = closure() if closure is not None else None
        for group in self.param_groups:
            chosen: dict[str, Any] = {name: float(group[name]) for name in _SETTINGS}
            update = SGHMCSettings(**chosen).update(float(group["lr"]), group["num_data"])
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                state = self.state[parameter]
                if "momentum_buffer" not in state:
                    state["momentum_buffer"] = torch.zeros_like(parameter)
                normal = (
                    torch.empty_like(parameter).normal_(generator=self.generator) if update.noise else None
                )
                update.apply(
                    parameter, state["momentum_buffer"], parameter.grad.to_dense(), normal, state.get("mask")
                )
                if "mask" in state:
                    parameter.mul_(state["mask"])  # the user may have loaded other weights
        return loss

    def kinetic_temperature(self) -> float:
        """mean(r²) N / ℓ over the active weights: near T when minibatch noise and step size are small."""
        energy, count = 0.0, 0
        for group in self.param_groups:
            for parameter in group["params"]:
                state = self.state.get(parameter, {})
                if "momentum_buffer" in state and group["lr"] > 0:
                    energy += float(state["momentum_buffer"].square().sum()) * group["num_data"] / group["lr"]
                    count += int(state["mask"].count_nonzero()) if "mask" in state else parameter.numel()
        return energy / count if count else math.nan
