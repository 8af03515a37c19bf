"""The one rule by which SGD and every sampler move."""

from typing import Any, NamedTuple

from torch import Tensor


class Update(NamedTuple):
    """One step of the weights θ and their momenta r.

    With ε standard normal::

        r ← carry r + push (∇ mean loss + decay θ) + noise ε
        θ ← θ + move r
    """

    carry: float
    push: float
    decay: float
    noise: float
    move: float

    def for_noise(self, deviation: float) -> "Update":
        """The step for the loss divided by deviation², with the learning rate times it. It is as stable."""
        if deviation == 1:
            return self
        return Update(self.carry, self.push, self.decay * deviation**2, self.noise * deviation, self.move)

    def slowed(self, deviation: float) -> "Update":
        """The step for the same loss, at a learning rate multiplied by deviation²."""
        return self._replace(push=self.push * deviation**2, noise=self.noise * deviation)

    def apply(
        self,
        values: Tensor,
        momenta: Tensor,
        gradient: Tensor,
        normal: Tensor | None,
        keep: Tensor | None = None,
    ) -> None:
        """Take the step in place. `normal` is ε, if there is noise, and `keep` is 0 outside the mask."""
        _add(momenta.mul_(self.carry), _add(gradient.clone(), values, self.decay), self.push)
        if normal is not None:
            _add(momenta, normal, self.noise)
        if keep is not None:
            momenta.mul_(keep)
        _add(values, momenta, self.move)


def _add(target: Tensor, term: Tensor, factor: Any) -> Tensor:
    # A CUDA graph would freeze a number, so there the factors are tensors.
    return target.addcmul_(term, factor) if isinstance(factor, Tensor) else target.add_(term, alpha=factor)
