"""An ensemble in the form that ArviZ plots."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .chain import Chain


def as_tree(chains: Sequence[Chain], predictions: Tensor | None, classes: Sequence[str] | None) -> Any:
    try:
        import arviz
        import xarray
    except ImportError as error:
        raise ImportError("to_arviz needs ArviZ. Run: pip install arviz") from error
    if len({len(chain) for chain in chains}) > 1:
        raise ValueError("ArviZ needs chains of one length. Cut them to that, as in chain[-20:].")
    variables, labels = {}, {"chain": range(len(chains)), "draw": range(len(chains[0]))}
    coordinates: dict[str, Any] = dict(labels)
    if predictions is not None:
        axes = ["case", "class"][: predictions.ndim - 1]
        variables["prediction"] = [*labels, *axes], predictions.unflatten(0, (len(chains), -1)).numpy()
        if classes:
            coordinates["class"] = list(classes)
    if len({chain.support.digest for chain in chains}) == 1:
        values = torch.stack([chain.values for chain in chains]).double().numpy()
        for name, place in chains[0].support.slices.items():
            variables[name] = [*labels, f"{name} active"], values[..., place]
    if not variables:
        raise ValueError(
            "Chains in different masks share no weights. Pass some examples, to compare predictions."
        )
    draws = xarray.Dataset(variables, coordinates)
    # ArviZ selects along every dimension by label.
    draws = draws.assign_coords(
        {name: range(size) for name, size in draws.sizes.items() if name not in coordinates}
    )
    if arviz.__version__.startswith("0."):  # the newest that Python 3.11 has
        return arviz.InferenceData(posterior=draws)
    return xarray.DataTree.from_dict({"posterior": draws})
