"""Choose the learning rates of the `reduced` profile, on CIFAR-10 training images that it does not use.

    python scripts/choose_rates.py [DATA_DIR]

SGD's rate is the candidate with the lowest mean NLL over the dense network and a random mask at 83%.
SGHMC's is the best in that mask at T = 1/N. T = 1 is printed but does not decide: there a smaller rate scores
better by injecting less noise, which is no virtue in a sampler. The test images play no part.
"""

import sys
from dataclasses import replace

import pandas as pd

from bdlsparse.data import Data
from bdlsparse.study import Profile, Study, get_profile

SGD_RATES = (0.01, 0.03, 0.1)
SGHMC_RATES = (0.0125, 0.05, 0.2)


def with_held_out_images(profile: Profile, data_dir: str | None) -> Data:
    """The profile's training images and, in place of its test images, as many other training images."""
    assert profile.cases
    used, held = profile.cases
    data = profile.load("cifar10", data_dir)
    # A larger balanced subset holds the smaller one.
    larger = replace(profile, cases=(used + held, held)).load("cifar10", data_dir).train
    seen = {image.tobytes() for image in data.train.x.numpy()}
    others = larger.select([image.tobytes() not in seen for image in larger.x.numpy()])
    return replace(data, test=replace(others, crop_fill=None))


def best(name: str, scores: dict[float, pd.DataFrame]) -> float:
    table = pd.concat(scores, names=["rate"]).droplevel(1)
    print(name, table[["method", "temperature", "accuracy", "nll", "ece"]].round(4), sep="\n", flush=True)
    return table.query("temperature != 1").groupby("rate")["nll"].mean().idxmin()


def main(data_dir: str | None = None) -> None:
    profile = get_profile("reduced", "cifar10")
    data, level, scores = with_held_out_images(profile, data_dir), profile.rounds[0], {}
    for rate in SGD_RATES:
        study = Study("cifar10", replace(profile, sgd=replace(profile.sgd, lr=rate)), data=data)
        scores[rate] = study.evaluate([study.sgd("Full"), study.sgd("RLM(F)", level)])
    profile, scores = replace(profile, sgd=replace(profile.sgd, lr=best("SGD", scores))), {}
    for rate in SGHMC_RATES:
        study = Study("cifar10", replace(profile, sghmc=replace(profile.sghmc, lr=rate)), data=data)
        start = study.sgd("RLM(F)", level)
        scores[rate] = study.evaluate([study.sghmc(start, T) for T in profile.temperatures])
    print(f"Chosen: {profile.sgd.lr} for SGD, and {best('SGHMC', scores)} for SGHMC.")


if __name__ == "__main__":
    main(*sys.argv[1:])
