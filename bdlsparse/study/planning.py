"""Describing the runs of a study, without computing any."""

from dataclasses import fields, replace
from numbers import Integral
from typing import Any

from ..method.common.checks import check_choice, check_count
from ..method.common.seeding import derive_seed
from ..method.samplers import Sampler, SGHMCSettings, SGLDSettings
from .fingerprints import fingerprint
from .methods import METHODS, MaskMethod, find_method
from .parameters import as_number, as_temperature, check_sparsity
from .profiles import Profile
from .runs import Run, Setup

SAMPLERS = {sampler.name: sampler for sampler in (SGHMCSettings, SGLDSettings)}
HIGHEST_SPARSITY = 0.99999


class Planner:
    dataset: str
    profile: Profile
    seed: int
    _setup: Setup
    _chain_defaults: dict[str, Any]

    def sgd(
        self,
        method: str | MaskMethod = "Full",
        sparsity: float = 0,
        *,
        draw: int = 0,
        rounds: int | None = None,
    ) -> Run:
        """The network that SGD trains in a method's mask: the paper's "-OPT".

        >>> from bdlsparse.study import Study
        >>> study = Study("fmnist", "smoke")
        >>> [round(study.sgd(method, 0.7).sparsity, 3) for method in ("RLM(F)", "IPR")]
        [0.7, 0.738]

        Args:
            method: the paper's Full, IP, IPR, RLM(IP), RLM(IPR), RLM(F) or RGM; or Narrow (a dense MLP with
                as many parameters), ER (a random mask with Erdős–Rényi sparsities), One-shot (Full, pruned
                in one step), RLM+IP (RLM(F) at the profile's first sparsity, pruned further), SET or RigL
                (those of `regrown_mask`). Or your own `MaskMethod`, or its import path, such as "mine:SNIP".
            sparsity: the fraction of the weights to remove. A mask that needs pruning takes the nearest round
                of pruning. If a round reaches this sparsity to the whole percent, every mask takes that
                round's: so the paper's 0.95 is 95.6% in all masks, and they keep equally many weights.
            draw: numbers independent masks and initial weights.
            rounds: the sparsity as rounds of pruning. A whole number in the place of `sparsity` means this.
        """
        check_count("draw", draw, minimum=0)
        masker, profile = find_method(method), self.profile
        count = self._rounds(masker, sparsity if rounds is None else rounds)
        if count == 0:
            seed = derive_seed(self.seed, "Full", draw)
            return Run(
                self._setup, "fresh", "Full", 0, 0, profile.sgd, seed, None, METHODS["Full"], draw=draw
            )
        if masker.name == "Full":
            raise ValueError("Full is the dense network, so its sparsity must be 0. Leave that out.")
        if masker.name == "Narrow" and self.dataset != "fmnist":
            raise ValueError("Narrow is an MLP, so it is only for 'fmnist'. Choose another method.")
        parent = masker.after(self, int(count), draw) if masker.after else None
        if parent and masker.prunes and parent.rounds == count:
            return parent
        stage = "prune" if masker.prunes else "fresh"
        seed = derive_seed(self.seed, masker.name, str(count), draw)
        code = "" if masker.name in METHODS else fingerprint(masker)
        start = stage, masker.name, count, profile.fraction
        return Run(self._setup, *start, profile.sgd, seed, parent, masker, code, draw=draw)

    def _rounds(self, masker: MaskMethod, sparsity: float) -> float:
        if not isinstance(sparsity, Integral):
            check_sparsity(sparsity)
            return self.profile.rounds_for(sparsity, whole=masker.after is not None)
        check_count("rounds", sparsity, minimum=0)
        if self.profile.sparsity_after(sparsity) > HIGHEST_SPARSITY:
            raise ValueError(
                f"{sparsity} rounds of pruning leave hardly a weight. For a sparsity of {sparsity}%, pass "
                f"the fraction {sparsity / 100:g}."
            )
        return int(sparsity)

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

        A pruned network first gets one more SGD run, if the profile says `retrain`.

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
        sparsity: float = 0,
        chains: int = 1,
        temperature: float | str = 1.0,
        *,
        rounds: int | None = None,
        **settings: Any,
    ) -> list[Run]:
        """The paper's many chains: each has its own mask and start, and a share of the samples."""
        check_count("chains", chains)
        budget = self.profile.sghmc.samples
        if chains > budget and "samples" not in settings:
            raise ValueError(
                f"{chains} chains cannot share {budget} samples. Pass fewer chains, or samples=1."
            )
        starts = [self.sgd(method, sparsity, draw=draw, rounds=rounds) for draw in range(chains)]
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
        chain = replace(start, stage="continue", parent=start, settings=sampler(**chosen))
        return replace(chain, seed=seed, code=code, repeat=repeat)

    def _usual_chain(self, temperature: float) -> SGHMCSettings:
        profile, is_cold = self.profile, temperature <= 1 / self._setup.train_cases
        lr = profile.cold_lr if is_cold and profile.cold_lr else profile.sghmc.lr
        return replace(profile.sghmc, lr=lr, temperature=temperature)

    def control(self, start: Run) -> Run:
        """`start` with a longer SGD run, to tell what a method gains only by training more: "OPT-long".

        A dense or pruned network gets the epochs of a chain on top. A random mask gets those of all the
        rounds in which pruning reaches its sparsity.
        """
        sgd = self.profile.sgd
        if not isinstance(start, Run) or start.settings != sgd:
            raise TypeError(f"A control lengthens a run that study.sgd describes, not {start!r}.")
        is_random = start.stage == "fresh" and start.rounds > 0
        epochs = sgd.epochs + (round(start.rounds * sgd.epochs) if is_random else self.profile.sghmc.epochs)
        milestones = sgd.milestones and tuple(epoch * epochs // sgd.epochs for epoch in sgd.milestones)
        return replace(start, settings=replace(sgd, epochs=epochs, milestones=milestones), is_control=True)
