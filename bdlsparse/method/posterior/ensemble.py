"""The posterior predictive distribution, approximated by the samples of any number of chains."""

import math
import os
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from ..backends.select import Backend, Task, choose_backend, make_predictor
from ..common.active_weights import Support
from ..common.checks import check_choice
from ..common.files import check_replaceable
from ..common.model_handling import first_parameter
from ..data.preprocessing import describe_preprocessing, warn_if_raw
from ..data.split import Data
from ..data.target import Target
from ..data.tensors import as_tensor
from . import storage, tensor_files
from .arviz_tree import as_tree
from .chain import Chain, noise_of
from .diagnosis import MOST_CASES, Diagnosis, diagnose
from .predictive import Predictive, check_level
from .uncertainty import Uncertainty, decompose, sharpened

VALUES_AT_ONCE = 2**21
VALUES_FOR_A_NUMBER = 16  # a mixture's outputs, and what is computed from them


class Ensemble:
    """Samples from chains of one architecture, each chain in its own mask, all samples weighted equally.

    It holds the active values only, each distinct mask and what is frozen once, and every sample's BatchNorm
    statistics. Given the `data` that it was trained on, it also keeps their `classes` and `preprocessing`,
    and can then predict from raw input. For regression it has a `target`, and predicts in that one's own
    units.

    >>> data = bs.load_data("fmnist-subset")
    >>> chain = bs.sample_sghmc(bs.MLP200(seed=0), data.train, burn_in=0, samples=2, seed=0)
    >>> posterior = bs.Ensemble([chain])
    >>> len(posterior), tuple(posterior.predict(data.test.x).shape)
    (2, (1000, 10))
    """

    target: Target | None = None

    def __init__(self, chains: Iterable[Chain] | Chain, *, data: Data | None = None) -> None:
        chains = [chains] if isinstance(chains, Chain) else list(chains)
        if not chains or not all(isinstance(chain, Chain) for chain in chains):
            raise ValueError("An ensemble needs a list of at least one chain from sample_sghmc or train_sgd.")
        chains = _sharing_frozen(chains)
        first = chains[0].architecture
        for chain in chains[1:]:
            same_code = type(chain.architecture).__name__ == type(first).__name__
            same_layers = chain.architecture is first or repr(chain.architecture) == repr(first)
            if not (same_code and same_layers and chain.support.shapes == chains[0].support.shapes):
                raise ValueError(
                    "These chains come from different architectures. Make one ensemble for each."
                )
        targets = [chain.target for chain in chains]
        if len({target and (target.mean, target.deviation, target.shift) for target in targets}) > 1:
            raise ValueError("These chains learnt different targets. Train them all on parts of one Split.")
        if data and (data.train.target is None) != (targets[0] is None):
            raise ValueError("One of the chains and the data is for regression. Pass the chains' own data.")
        fits = [(chain.features, chain.exponent) for chain in chains]
        if any(fit != fits[0] for fit in fits[1:]):
            raise ValueError("These chains were fitted to different data. Make one ensemble for each.")
        self.target = _pooled_target(chains)
        chains = [_in_order_of(chains[0].support, chain) for chain in chains]
        supports: dict[str, Support] = {}
        self.chains = tuple(
            replace(chain, support=supports.setdefault(chain.support.digest, chain.support))
            for chain in chains
        )
        self.classes = tuple(map(str, data.classes)) if data and not self.target else None
        self.preprocessing = data.preprocessing if data else None
        self._supports = list(supports.values())
        self._dtype = first_parameter(first).dtype
        self._paths: dict[tuple[Any, ...], tuple[Backend, Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_paths": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _paths={})

    def __len__(self) -> int:
        """The number of samples."""
        return sum(len(chain) for chain in self.chains)

    def __repr__(self) -> str:
        return (
            f"Ensemble(samples={len(self)}, chains={len(self.chains)}, masks={len(self._supports)}, "
            f"{self.nbytes / 1e6:.2f} MB)"
        )

    @property
    def num_parameters(self) -> int:
        """The active parameters of all samples, which is what the paper's Table 1 counts."""
        return sum(tensor.numel() for tensor in self._parameters())

    @property
    def nbytes(self) -> int:
        """The bytes of the values, the masks' indices and the buffers."""
        tensors = self._parameters()
        tensors += [buffer for chain in self.chains for buffer in chain.buffers.values()]
        tensors += [positions for support in self._supports for positions in support.positions.values()]
        return sum(tensor.nbytes for tensor in tensors)

    def predict(self, x: Tensor, *, backend: str = "auto") -> Tensor:
        """The mean of the samples' class probabilities, shaped (examples, classes), on the device of `x`.

        For regression it is the mean of their predictions, shaped (examples,).
        `backend` is "sparse" for the compiled kernels, "torch" for plain PyTorch, or "auto" for the faster.
        Either uses `torch.get_num_threads()` cores.
        """
        x = self._as_inputs(x)
        if not self.target:
            return self.mean_probabilities(x, backend)
        parts = x.split(self.rows_at_once(x.shape[1:]))
        return torch.cat([self.predictive(self.outputs(part, backend)).mean for part in parts])

    def predict_samples(self, x: Tensor, *, backend: str = "auto") -> Tensor:
        """Each sample's class probabilities, shaped (samples, examples, classes), chain after chain.

        For regression, each one's prediction, shaped (samples, examples).
        """
        outputs = self.outputs(self._as_inputs(x), backend)
        return self.predictive(outputs).means if self.target else outputs.contiguous()

    def uncertainty(self, x: Tensor, *, backend: str = "auto") -> Uncertainty | Predictive:
        """The prediction, with each example's total, aleatoric and epistemic uncertainty.

        That is an `Uncertainty` for classes, and for regression a `Predictive`, which also gives intervals.

        >>> data = bs.load_data("fmnist-subset")
        >>> chain = bs.sample_sghmc(bs.MLP200(seed=0), data.train, burn_in=0, samples=2, seed=0)
        >>> found = bs.Ensemble(chain).uncertainty(data.test.x)
        >>> torch.allclose(found.total, found.aleatoric + found.epistemic, atol=1e-5)
        True
        """
        x = self._as_inputs(x)
        if self.target:
            return self.predictive(self.outputs(x, backend))
        x = self._features(x)
        return decompose(self._path(x, backend)[1].each_sample(x), self.chains[0].exponent)

    def predict_raw(self, x: Any, *, level: float = 0.9) -> pd.DataFrame:
        """A row of answers for each example of a DataFrame or an array, in the units of the original data.

        A DataFrame's columns are matched by name, and its index is kept. The answers are the `label`, the
        uncertainties and each class's probability; for regression the `mean`, the `low` and `high` ends of an
        interval that holds `level` of the probability, and the uncertainties.
        """
        from ...tables.prediction import RawPredictor

        return RawPredictor(self).answers(x, level)

    def predict_file(
        self,
        path: str | os.PathLike[str],
        *,
        decimal: str | None = None,
        encoding: str | None = None,
        level: float = 0.9,
    ) -> pd.DataFrame:
        """What `predict_raw` gives, for the raw examples at `path`.

        The examples are of the kind that it was trained on: a table, or else an .npz, an .npy, an image or a
        folder of images. `decimal` and `encoding` are those of `load_data`.
        """
        from ...tables.prediction import RawPredictor

        return RawPredictor(self).answers_for_file(Path(path).expanduser(), decimal, encoding, level)

    def diagnose(self, x: Tensor) -> Diagnosis:
        """Whether the chains have mixed, judged by their predictions for up to 200 examples spread over `x`.

        Print it for what is wrong and what to try.
        """
        x = self._as_inputs(x)
        if not len(x):
            raise ValueError("There are no examples to judge by. Pass some, such as data.test.x.")
        return diagnose(self.chains, self.predict_samples(x[:: -(-len(x) // MOST_CASES)]).cpu())

    def to_arviz(self, x: Tensor | None = None) -> Any:
        """The samples for ArviZ's plots: an `InferenceData` or, from ArviZ 1.0 on, a `DataTree`.

        Its `posterior` has each one's `prediction` for the inputs `x` and, if the chains share one mask, the
        active values of each parameter.
        """
        return as_tree(self.chains, None if x is None else self.predict_samples(x).cpu(), self.classes)

    def backend_for(self, x: Tensor) -> Backend:
        """The path that `predict(x)` takes by itself, and why."""
        return self._path(self._features(self._as_inputs(x)), "auto")[0]

    def save(self, path: str | os.PathLike[str], *, precision: str = "full") -> None:
        """Write one safetensors file. It replaces only another ensemble, and only once it is whole.

        With `precision="float16"` the weights are rounded to three digits, which about halves the file. They
        load in the type that they had. "full", or "float32" if that is their type, keeps every bit.
        """
        as_held = str(self._dtype).removeprefix("torch.")
        check_choice("precision", precision, dict.fromkeys(["full", as_held, "float16"]))
        inputs = self.preprocessing and describe_preprocessing(self.preprocessing)
        notes = {"classes": self.classes, "preprocessing": inputs}
        path = Path(path).expanduser()
        check_replaceable(path, "a saved ensemble", partial(tensor_files.holds, "ensemble"))
        storage.save_chains(path, self.chains, notes=notes, halve=precision == "float16")

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        example: Tensor | None = None,
        prefix: str = "bdlsparse",
        level: float = 0.9,
    ) -> None:
        """Write one file that predicts without this package: ".onnx", or ".c" for a ReLU MLP.

        It takes raw numbers if the ensemble has its `preprocessing`. If it has none and the model is your
        own, ONNX needs an `example` of the inputs, such as `data.test.x`. Every name in a C file starts
        with `prefix`, so that one program can hold several. `level` is that of a regression's interval in
        ONNX; in C it is an argument. The manual's page on deploying has the rest.
        """
        from ...tables.export.writing import export

        check_level(level)
        export(self, Path(path).expanduser(), example, prefix, level)

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: nn.Module | None = None) -> "Ensemble":
        """Read a saved ensemble. For an architecture of your own, pass an instance as `model`.

        Raises:
            FileFormatError: if the file is damaged, is of another kind, or comes from a newer release.
        """
        stored = storage.load_chains(Path(path).expanduser(), model)
        ensemble = cls(stored.chains)
        ensemble.classes, ensemble.preprocessing = stored.classes, stored.preprocessing
        return ensemble

    def _parameters(self) -> list[Tensor]:
        frozen = {id(tensor): tensor for chain in self.chains for tensor in chain.frozen.values()}
        return [*(chain.values for chain in self.chains), *frozen.values()]

    def _features(self, x: Tensor) -> Tensor:
        features = self.chains[0].features
        return features(x) if features else x

    def mean_probabilities(self, x: Tensor, backend: str = "auto") -> Tensor:
        """:meta private:"""
        most = self.rows_at_once(x.shape[1:]) if self.chains[0].features else len(x)
        if len(x) > most:
            return torch.cat([self.mean_probabilities(part, backend) for part in x.split(most)])
        x = self._features(x)
        return sharpened(self._path(x, backend)[1](x), self.chains[0].exponent)

    def outputs(self, x: Tensor, backend: str = "auto") -> Tensor:
        """Each sample's probabilities or, for regression, outputs, shaped (samples, examples, outputs).

        :meta private:
        """
        x = self._features(x)
        return self._path(x, backend)[1].all_samples(x)

    def predictive(self, outputs: Tensor) -> Predictive:
        """:meta private:"""
        assert self.target
        return Predictive.of(outputs, noise_of(self.chains), self.target)

    def rows_at_once(self, shape: Sequence[int]) -> int:
        """A row of this shape takes a value for each input and feature, and several for each sample.

        :meta private:
        """
        for_each_sample = len(self.classes or ()) or VALUES_FOR_A_NUMBER
        features = len(self.chains[0].features or ())
        return max(256, VALUES_AT_ONCE // (math.prod(shape) + features + for_each_sample * len(self)))

    def _as_inputs(self, x: Tensor) -> Tensor:
        if not isinstance(x, Tensor) or x.requires_grad:
            x = as_tensor(x)
        if x.ndim == 0:
            raise ValueError("Expected inputs with the examples along the first axis, not a single number.")
        if self.preprocessing:
            warn_if_raw(self.preprocessing, x)
        return x.to(self._dtype) if x.dtype != self._dtype and x.is_floating_point() else x

    def _path(self, x: Tensor, requested: str) -> tuple[Backend, Any]:
        """The backend for such inputs, and its predictor."""
        key = (requested, x.shape[1:], x.dtype, x.device)
        if key not in self._paths:
            supports = [chain.whole_support for chain in self.chains]
            largest = max(supports, key=lambda support: support.size)
            density = sum(
                s.density * len(chain) for s, chain in zip(supports, self.chains, strict=True)
            ) / len(self)
            task = Task([chain.architecture for chain in self.chains], largest, density, x.device, [x])
            task = replace(task, is_regression=self.target is not None)
            backend = choose_backend(requested, task)
            alike = [predictor for other, predictor in self._paths.values() if other.name == backend.name]
            self._paths[key] = backend, alike[0] if alike else make_predictor(backend, task, self.chains)
        return self._paths[key]


def _pooled_target(chains: list[Chain]) -> Target | None:
    """The chains' targets differ in their corrections."""
    corrections = [chain.target.correction for chain in chains if chain.target for _ in range(len(chain))]
    return chains[0].target and replace(chains[0].target, correction=statistics.fmean(corrections))


def _sharing_frozen(chains: list[Chain]) -> list[Chain]:
    """Chains whose frozen parameters are equal get one copy of them."""
    if any(chain.frozen.keys() != chains[0].frozen.keys() for chain in chains):
        return [chain.unshared() for chain in chains]
    shared: list[Chain] = []
    for chain in chains:
        alike = (o.frozen for o in shared if all(p.equal(o.frozen[name]) for name, p in chain.frozen.items()))
        shared.append(replace(chain, frozen=next(alike, chain.frozen)))
    return shared


def _in_order_of(first: Support, chain: Chain) -> Chain:
    """torch.nn.utils.prune reorders a model's parameters, and a file has one order for all its chains."""
    if list(chain.support.shapes) == list(first.shapes):
        return chain
    values = torch.cat([chain.values[:, chain.support.slices[name]] for name in first.shapes], dim=1)
    return replace(
        chain, support=Support.from_positions(first.shapes, chain.support.positions), values=values
    )
