"""What the loop over epochs asks of SGD and of any sampler."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from ..common.checks import check_choice, check_count, check_number
from .schedules import cosine, place_in_cycle
from .update import Update


@dataclass(frozen=True, kw_only=True)
class Settings:
    name: ClassVar[str]
    is_exact: ClassVar[bool] = False  # needs a fixed likelihood: no dropout, batch statistics or augmentation
    lr: float = 0.01
    batch_size: int = 128

    if TYPE_CHECKING:

        @property
        def epochs(self) -> int: ...

    def __post_init__(self) -> None:
        check_number("lr", self.lr, positive=True)
        check_count("batch_size", self.batch_size)

    def rate(self, epoch: int, within: float = 0.0) -> float:
        """The learning rate after `epoch` finished epochs, and the share `within` of the next."""
        raise NotImplementedError

    def update(self, lr: float, num_data: int) -> Update:
        """One step at the rate `lr`, with `num_data` training cases."""
        raise NotImplementedError(f"{type(self).__name__} needs a method update(self, lr, num_data).")

    def updates(self, epoch: int, steps: int, num_data: int) -> list[Update]:
        return [self.update(self.rate(epoch, step / steps), num_data) for step in range(steps)]

    def keeps(self, epoch: int) -> bool:
        """Whether the state at the end of this epoch is a sample."""
        return epoch == self.epochs - 1


@dataclass(frozen=True, kw_only=True)
class Sampler(Settings):
    """The settings that all samplers share; see `sample_sghmc`. A subclass gives a `name` and an `update`."""

    burn_in: int = 50
    samples: int = 50
    prior_precision: float = 60.0
    temperature: float = 1.0
    schedule: str = "constant"
    thin: int = 1
    cycles: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("burn_in", self.burn_in, minimum=0)
        check_count("samples", self.samples)
        check_number("prior_precision", self.prior_precision)
        check_number("temperature", self.temperature)
        check_count("thin", self.thin)
        check_choice("schedule", self.schedule, ["constant", "cosine", "cyclical"])
        if (self.schedule == "cyclical") != (self.cycles is not None):
            raise ValueError("schedule='cyclical' and cycles go together. Pass both, or neither.")
        if self.cycles is not None:
            check_count("cycles", self.cycles)
            if self.cycles > self.samples:
                raise ValueError(
                    f"Each of {self.cycles} cycles needs a sample. Raise samples from {self.samples}."
                )

    @property
    def epochs(self) -> int:
        return self.burn_in + self.samples * self.thin

    def _place(self, epoch: int) -> tuple[int, int, int]:
        return place_in_cycle(epoch, self.burn_in, self.samples, self.thin, self.cycles or 1)

    def rate(self, epoch: int, within: float = 0.0) -> float:
        if self.schedule == "constant":
            return self.lr
        done, _, length = self._place(epoch)
        return self.lr * cosine((done + within if self.cycles else done) / length)

    def updates(self, epoch: int, steps: int, num_data: int) -> list[Update]:
        updates, (done, burn_in, _) = super().updates(epoch, steps, num_data), self._place(epoch)
        explores = self.cycles and done < burn_in  # Zhang et al. (2020) look for the next mode without noise
        return [update._replace(noise=0.0) for update in updates] if explores else updates

    def keeps(self, epoch: int) -> bool:
        done, burn_in, _ = self._place(epoch)
        return done >= burn_in and (done - burn_in + 1) % self.thin == 0
