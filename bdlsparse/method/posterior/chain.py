"""What a run leaves behind: its samples, holding active values only, and its trace."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from ..backends.select import Backend
from ..common.active_weights import Support
from ..common.checks import check_count
from ..common.model_handling import clone, frozen_parameters, saved_buffers
from ..data.target import Target
from ..masks import Mask, check_mask, maskable_weights
from .features import Features

TRACE_COLUMNS = ("lr", "loss", "inll", "kinetic_temperature", "seconds")


@dataclass(frozen=True, eq=False, repr=False)
class Chain:
    """Samples of one network in one mask. `sample_sghmc` makes one, and `train_sgd` one of length 1.

    A slice, such as `chain[10::5]`, is a chain too, with a copy of those samples.

    Attributes:
        values: the active parameters that are not frozen, shaped (samples, active).
        frozen: the frozen parameters, which all samples share.
        buffers: each sample's own BatchNorm statistics and other buffers, with the samples first.
        backend: the path that computed the chain, and why it was taken.
        report: the settings that the run took, such as its `prior_precision`, and the `acceptance` of HMC.
        target: for regression, how the network's output turns into the target's own units.
        noise: for regression with one output, each sample's deviation of the noise: in those units, or of
            their logarithm.
        features: for a chain of `fit_posterior`, what turns the inputs into those of its network.
        exponent: an ensemble raises its mean probabilities to this power. `fit_posterior` sets it if there
            are many classes.
    """

    architecture: nn.Module  # its parameters are on the meta device
    support: Support
    values: Tensor
    buffers: dict[str, Tensor]
    history: np.ndarray  # (epochs, TRACE_COLUMNS)
    backend: Backend
    kept_at: tuple[int, ...] | None = None  # each sample's row of `history`; by default the last rows
    report: dict[str, float] | None = None
    target: Target | None = None
    noise: Tensor | None = None
    frozen: dict[str, Tensor] = field(default_factory=dict)
    features: Features | None = None
    exponent: float = 1.0

    @classmethod
    def from_state_dicts(
        cls,
        model: nn.Module,
        states: Sequence[Mapping[str, Tensor]],
        mask: Mapping[str, Tensor] | None = None,
        *,
        noise: Sequence[float] | None = None,
    ) -> "Chain":
        """A chain from copies of `model.state_dict()` that a loop of your own took, inside `mask`.

        With `noise`, a deviation for each state, it is a regression whose one output is the target itself.
        """
        if not states:
            raise ValueError("A chain needs at least one state dict.")
        mask = check_mask(mask, dict(model.named_parameters()))
        shapes = {name: value.shape for name, value in model.state_dict().items()}
        for index, state in enumerate(states):
            if {name: value.shape for name, value in state.items()} != shapes:
                raise ValueError(f"State {index} does not fit the model. Take it with model.state_dict().")
            if outside := [name for name, keep in mask.items() if state[name].cpu()[~keep.cpu()].any()]:
                raise ValueError(f"State {index} has {outside} outside the mask. Pass the sampler's mask.")
        first = next(name for name, _ in model.named_parameters())
        if len({state[first].data_ptr() for state in states}) < len(states):
            raise ValueError("The states share their memory. Keep copy.deepcopy(model.state_dict()) instead.")
        deviations = None if noise is None else torch.as_tensor(noise, dtype=torch.float64)
        if deviations is not None and not is_noise(deviations, len(states)):
            raise ValueError(f"noise needs one finite number above 0 for each of {len(states)} states.")
        frozen = {
            name: states[0][name].to("cpu", copy=True)
            for name in frozen_parameters(model)
            if name not in mask and all(state[name].equal(states[0][name]) for state in states)
        }
        if len(frozen) == len(list(model.parameters())):
            frozen = {}  # a single state of a model that was frozen to predict
        support = Support.of(model, mask, without=frozen)
        return cls(
            clone(model, weights=False).eval(),
            support,
            torch.stack([support.gather(state) for state in states]),
            {name: torch.stack([state[name].cpu() for state in states]) for name in saved_buffers(model)},
            np.full((len(states), len(TRACE_COLUMNS)), math.nan),
            Backend("torch", "from your own loop"),
            target=None if noise is None else Target(),
            noise=deviations,
            frozen=frozen,
        )

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        samples = "1 sample" if len(self) == 1 else f"{len(self)} samples"
        return f"Chain({samples} of {self.support.size:,} active parameters, {self.sparsity:.1%} sparse)"

    @property
    def mask(self) -> Mask:
        """The mask in which the chain ran; empty for a dense run."""
        return self.support.mask()

    @property
    def sparsity(self) -> float:
        """The fraction of the maskable weights that the mask removes."""
        names = {*maskable_weights(self.architecture), *self.support.positions} - {*self.frozen}
        total = sum(math.prod(self.support.shapes[name]) for name in names)
        active = sum(self.support.slices[name].stop - self.support.slices[name].start for name in names)
        return 1 - active / total if total else 0.0

    @property
    def burn_in(self) -> int:
        """The epochs that ran before the one that gave the first sample."""
        return self.sample_epochs[0] - 1 if len(self) else len(self.history)

    @property
    def sample_epochs(self) -> list[int]:
        """The epoch of `trace` that gave each sample."""
        return [row + 1 for row in self.kept_at or range(len(self.history) - len(self), len(self.history))]

    @property
    def trace(self) -> pd.DataFrame:
        """One row an epoch, burn-in included.

        Its columns are the first step's `lr`, the mean training `loss`, the `inll` on the monitored data
        (NaN if there was none), the `kinetic_temperature` (NaN for SGD) and the `seconds` taken, monitoring
        excluded.
        """
        epochs = pd.RangeIndex(1, len(self.history) + 1, name="epoch")
        return pd.DataFrame(self.history, index=epochs, columns=list(TRACE_COLUMNS), copy=True)

    def state_dict(self, sample: int = -1) -> dict[str, Tensor]:
        """One sample as dense tensors, for `model.load_state_dict`."""
        state = self.support.scatter(self.values[sample])
        state |= {name: parameter.clone() for name, parameter in self.frozen.items()}
        state |= {name: buffer[sample].clone() for name, buffer in self.buffers.items()}
        return self.under_every_name(state)

    def unshared(self) -> "Chain":
        """With a copy of the frozen parameters among each sample's values, as compiled code reads them.

        :meta private:
        """
        if not self.frozen:
            return self
        copies = [
            parameter.flatten().to(self.values).expand(len(self), -1) for parameter in self.frozen.values()
        ]
        values = torch.cat([self.values, *copies], dim=1)
        return replace(self, support=self.whole_support, values=values, frozen={})

    @property
    def whole_support(self) -> Support:
        """That of the frozen parameters too.

        :meta private:
        """
        frozen = {name: tuple(parameter.shape) for name, parameter in self.frozen.items()}
        return Support(self.support.shapes | frozen, self.support.positions)

    def under_every_name(self, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """A tied parameter is stored once, but a state dict lists it under each of its names.

        :meta private:
        """
        model = self.architecture
        names = {id(tensor): name for name, tensor in (*model.named_parameters(), *model.named_buffers())}
        return {
            alias: state[names[id(tensor)]].to(tensor.dtype)
            for alias, tensor in model.state_dict(keep_vars=True).items()
            if isinstance(tensor, torch.Tensor)
        }

    def __getitem__(self, which: int | slice) -> "Chain":
        if not isinstance(which, slice):
            return self.sample(which)
        chosen = range(len(self))[which]
        if not chosen or chosen.step < 0:
            raise ValueError(f"{which} leaves none of {len(self)} samples, or reverses them. Choose another.")
        return self._only(list(chosen))

    def sample(self, index: int) -> "Chain":
        """One sample, as a chain of its own."""
        index = range(len(self))[index]
        return self._only(slice(index, index + 1))

    def first(self, samples: int) -> "Chain":
        """The chain as it stood after its first `samples` samples."""
        check_count("samples", samples)
        if samples > len(self):
            raise ValueError(f"Asked for {samples} samples, but the chain has only {len(self)}.")
        return (
            self if samples == len(self) and self.sample_epochs[-1] == len(self.history) else self[:samples]
        )

    def _only(self, which: list[int] | slice) -> "Chain":
        rows = (np.array(self.sample_epochs)[which] - 1).tolist()
        buffers = {name: buffer[which] for name, buffer in self.buffers.items()}
        history, noise = self.history[: rows[-1] + 1], None if self.noise is None else self.noise[which]
        return replace(
            self,
            values=self.values[which],
            buffers=buffers,
            history=history,
            kept_at=tuple(rows),
            noise=noise,
        )


def noise_of(chains: Sequence[Chain]) -> Tensor | None:
    """Each sample's, if the networks do not predict it."""
    deviations = [chain.noise for chain in chains if chain.noise is not None]
    return torch.cat(deviations) if deviations else None


def is_noise(deviations: Tensor, samples: int) -> bool:
    return deviations.shape == (samples,) and bool((deviations.isfinite() & (deviations > 0)).all())
