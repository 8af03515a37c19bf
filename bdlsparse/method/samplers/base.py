"""What the loop over epochs asks of SGD and of any sampler."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ..common.checks import check_choice, check_count, check_number
from .defaults import LEAST_STEPS_APART, OPEN, PAPERS
from .schedules import Place, cosine, place_in_cycle
from .update import Update


@dataclass(frozen=True, kw_only=True)
class Settings:
    name: ClassVar[str]
    is_exact: ClassVar[bool] = False  # needs a fixed likelihood: no dropout, batch statistics or augmentation
    lr: float = OPEN
    batch_size: int = 128

    if TYPE_CHECKING:

        @property
        def epochs(self) -> int: ...

    def __post_init__(self) -> None:
        if self.lr is not OPEN:
            check_number("lr", self.lr, positive=True)
        check_count("batch_size", self.batch_size)

    def filled(self, **values: Any) -> Self:
        """With these values for those of its settings that are still open.

        :meta private:
        """
        is_open = {name for name, value in vars(self).items() if value is OPEN}
        return replace(self, **{name: value for name, value in values.items() if name in is_open})

    def with_length(self, steps: int) -> Self:
        """With a length, if that is open, that suits epochs of so many steps.

        :meta private:
        """
        return self

    def rate(self, epoch: int, within: float = 0.0) -> float:
        """The learning rate after `epoch` finished epochs, and the share `within` of the next."""
        raise NotImplementedError

    def update(self, lr: float, num_data: int) -> Update:
        """One step at the learning rate `lr`, with `num_data` training examples."""
        raise NotImplementedError(f"{type(self).__name__} needs a method update(self, lr, num_data).")

    def updates(self, epoch: int, steps: int, num_data: int) -> list[Update]:
        return [self.update(self.rate(epoch, step / steps), num_data) for step in range(steps)]

    def keeps(self, epoch: int) -> bool:
        """Whether the state at the end of this epoch is a sample."""
        return epoch == self.epochs - 1


@dataclass(frozen=True, kw_only=True)
class Sampler(Settings):
    """The settings that all samplers share; see `sample_sghmc`. A subclass gives a `name` and an `update`."""

    burn_in: int = OPEN
    samples: int = 50
    prior_precision: float = OPEN
    temperature: float = 1.0
    schedule: str = "constant"
    thin: int = OPEN
    cycles: int | None = None
    batch_norm: str = OPEN
    noise_prior: float = OPEN

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.burn_in is not OPEN:
            check_count("burn_in", self.burn_in, minimum=0)
        if self.thin is not OPEN:
            check_count("thin", self.thin)
        if self.prior_precision is not OPEN:
            check_number("prior_precision", self.prior_precision)
        if self.noise_prior is not OPEN:
            check_number("noise_prior", self.noise_prior, positive=True)
        if self.batch_norm is not OPEN:
            check_choice("batch_norm", self.batch_norm, ["fitted", "running"])
        check_count("samples", self.samples)
        check_number("temperature", self.temperature)
        check_choice("schedule", self.schedule, ["constant", "cosine", "cyclical"])
        if (self.schedule == "cyclical") != (self.cycles is not None):
            raise ValueError("schedule='cyclical' and cycles go together. Pass both, or neither.")
        if self.cycles is not None:
            check_count("cycles", self.cycles)
            if self.cycles > self.samples:
                raise ValueError(
                    f"Each of {self.cycles} cycles needs a sample. Raise samples from {self.samples}."
                )

    def with_length(self, steps: int) -> Self:
        stretch = math.ceil(LEAST_STEPS_APART / steps)
        burn_in = self.filled(burn_in=stretch * PAPERS["burn_in"]).burn_in
        # Whoever asks for a brief burn-in wants a brief run, and many samples make a long one without gaps.
        most = min(burn_in // PAPERS["burn_in"], stretch * PAPERS["burn_in"] // self.samples)
        thin = max(1, min(stretch, most))
        return self.filled(burn_in=burn_in, thin=thin)

    @property
    def epochs(self) -> int:
        return self.burn_in + self.samples * self.thin

    def _place(self, epoch: int) -> Place:
        return place_in_cycle(epoch, self.burn_in, self.samples, self.thin, self.cycles or 1)

    def rate(self, epoch: int, within: float = 0.0) -> float:
        if self.schedule == "constant":
            return self.lr
        place = self._place(epoch)
        done = place.epoch + within if self.cycles else place.epoch
        return self.lr * cosine(done / place.length)

    def updates(self, epoch: int, steps: int, num_data: int) -> list[Update]:
        updates = super().updates(epoch, steps, num_data)
        place = self._place(epoch)
        if self.cycles and place.epoch < place.burn_in:
            # Zhang et al. (2020) look for the next mode without noise.
            return [update._replace(noise=0.0) for update in updates]
        return updates

    def keeps(self, epoch: int) -> bool:
        place = self._place(epoch)
        return place.epoch >= place.burn_in and (place.epoch - place.burn_in + 1) % self.thin == 0
