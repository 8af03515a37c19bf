"""Describing the runs of a study, without computing any."""

from dataclasses import fields, replace
from typing import Any

from ..common.checks import check_choice, check_count
from ..common.seeding import derive_seed
from ..samplers import Sampler, SGHMCSettings, SGLDSettings
from .fingerprints import fingerprint
from .methods import METHODS, MaskMethod
from .parameters import as_number, as_temperature
from .profiles import Profile
from .runs import Run, Setup

SAMPLERS = {sampler.name: sampler for sampler in (SGHMCSettings, SGLDSettings)}


class Planner:
    dataset: str
    profile: Profile
    seed: int
    _setup: Setup
    _chain_defaults: dict[str, Any]

    def sgd(self, method: str | MaskMethod = "Full", rounds: int = 0, *, draw: int = 0) -> Run:
        """The network that SGD trains in a method's mask: the paper's "-OPT".

        Args:
            method: the paper's Full, IP, IPR, RLM(IP), RLM(IPR), RLM(F) or RGM; or Narrow (a dense MLP with
                as many parameters), ER (random, with Erdős–Rényi rates), One-shot (Full, pruned in one
                step), RLM+IP (RLM(F) at the profile's first level, pruned further), SET or RigL (those of
                `regrown_mask`); or a `MaskMethod`.
            rounds: the sparsity, as rounds of pruning. A random mask keeps as many weights as they leave.
            draw: numbers independent masks and initial weights (for IP and IPR, whole ladders).
        """
        if isinstance(method, MaskMethod):
            if METHODS.get(method.name, method) is not method:
                raise ValueError(f"{method.name} is one of the book's methods. Give yours another name.")
        else:
            check_choice("method", method, METHODS)
        check_count("rounds", rounds, minimum=0)
        check_count("draw", draw, minimum=0)
        masker, profile = method if isinstance(method, MaskMethod) else METHODS[method], self.profile
        if rounds == 0:
            seed = derive_seed(self.seed, "Full", draw)
            return Run(self._setup, "fresh", "Full", 0, 0, profile.sgd, seed, None, METHODS["Full"])
        if masker.name == "Full":
            raise ValueError(f"Full is the dense network, so rounds must be 0, not {rounds}.")
        if masker.name == "Narrow" and self.dataset != "fmnist":
            raise ValueError("Narrow is an MLP, so it is only for 'fmnist'. Choose another method.")
        parent = masker.after(self, rounds, draw) if masker.after else None
        if parent and masker.prunes and parent.rounds == rounds:
            return parent
        stage, seed = "prune" if masker.prunes else "fresh", derive_seed(self.seed, masker.name, rounds, draw)
        code = "" if masker.name in METHODS else fingerprint(masker)
        start = stage, masker.name, int(rounds), profile.fraction
        return Run(self._setup, *start, profile.sgd, seed, parent, masker, code)

    def sghmc(
        self,
        start: Run,
        temperature: float | str = 1.0,
        *,
        samples: int | None = None,
        repeat: int = 0,
        **settings: Any,
    ) -> Run:
        """A chain from the weights and in the mask of `start`.

        A pruned level first gets one more SGD run, if the profile says `retrain`.

        Args:
            temperature: a number, or text such as "1/N".
            samples: by default the profile's whole budget.
            repeat: numbers independent chains from the same start.
            **settings: any of `sample_sghmc`'s, such as `lr`, `prior_precision`, `friction` or `thin`, in
                place of the profile's. The chain's row names them in `variant`.
        """
        return self.sample(start, SGHMCSettings, temperature, samples=samples, repeat=repeat, **settings)

    def pool(
        self,
        method: str | MaskMethod,
        rounds: int,
        chains: int,
        temperature: float | str = 1.0,
        **settings: Any,
    ) -> list[Run]:
        """The paper's many chains: each has its own mask and start, and a share of the samples."""
        check_count("chains", chains)
        budget = self.profile.sghmc.samples
        if chains > budget and "samples" not in settings:
            raise ValueError(
                f"{chains} chains cannot share {budget} samples. Pass fewer chains, or samples=1."
            )
        starts = [self.sgd(method, rounds, draw=draw) for draw in range(chains)]
        return [
            self.sghmc(start, temperature, **{"samples": budget // chains} | settings) for start in starts
        ]

    def sample(
        self,
        start: Run,
        sampler: type[Sampler],
        temperature: float | str = 1.0,
        *,
        repeat: int = 0,
        **settings: Any,
    ) -> Run:
        """As `sghmc`, for any `samplers.Sampler`, whose own defaults go before the profile's settings."""
        if not isinstance(start, Run) or start.inference != "OPT":
            raise TypeError(f"A chain starts from a run that study.sgd describes, not from {start!r}.")
        if not (isinstance(sampler, type) and issubclass(sampler, Sampler)):
            raise TypeError(f"Expected a class of sampler, such as samplers.SGLDSettings, not {sampler!r}.")
        check_count("repeat", repeat, minimum=0)
        if start.stage == "prune" and self.profile.retrain:
            start = replace(start, stage="continue", seed=derive_seed(start.seed, "again"), parent=start)
        usual = vars(self._usual_chain(as_temperature(temperature, self._setup.train_cases)))
        names = [field.name for field in fields(sampler)]
        inherited = {f.name: f.default for f in fields(SGHMCSettings)}.items() & {
            (f.name, f.default) for f in fields(sampler)
        }
        chosen = {name: usual[name] for name in (*dict(inherited), "temperature")}
        for name, value in (*self._chain_defaults.items(), *settings.items()):
            check_choice("setting", name, names)
            if value is not None:  # from papermill, a number may come as text
                is_number = isinstance(value, str) and isinstance(usual.get(name), int | float)
                chosen[name] = as_number(value, name) if is_number else value
        code = "" if sampler in SAMPLERS.values() else fingerprint(sampler)
        seed = derive_seed(start.seed, "chain", repeat)
        return replace(
            start, stage="continue", settings=sampler(**chosen), seed=seed, parent=start, code=code
        )

    def _usual_chain(self, temperature: float) -> SGHMCSettings:
        profile, is_cold = self.profile, temperature <= 1 / self._setup.train_cases
        lr = profile.cold_lr if is_cold and profile.cold_lr else profile.sghmc.lr
        return replace(profile.sghmc, lr=lr, temperature=temperature)

    def control(self, start: Run) -> Run:
        """`start` with a longer SGD run, to tell what a rival gains only by training more: "OPT-long".

        A dense or pruned network gets the epochs of a chain on top. A random mask gets those of all the
        rounds in which pruning reaches its sparsity.
        """
        sgd = self.profile.sgd
        if not isinstance(start, Run) or start.settings != sgd:
            raise TypeError(f"A control lengthens a run that study.sgd describes, not {start!r}.")
        is_random = start.stage == "fresh" and start.rounds > 0
        epochs = sgd.epochs + (start.rounds * sgd.epochs if is_random else self.profile.sghmc.epochs)
        milestones = sgd.milestones and tuple(epoch * epochs // sgd.epochs for epoch in sgd.milestones)
        return replace(start, settings=replace(sgd, epochs=epochs, milestones=milestones), is_control=True)
