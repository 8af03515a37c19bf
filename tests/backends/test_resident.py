"""The resident kernels against autograd: on an H100 if there is one, or else in an emulator of its warps."""

import copy
import ctypes
import os
import re
import shutil
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
from toys import HAS_H100, cases

import bdlsparse as bs
from bdlsparse.backends import select
from bdlsparse.backends.resident import launching, self_check
from bdlsparse.common.devices import convolving_on
from bdlsparse.common.seeding import seeded
from bdlsparse.samplers import SGHMCSettings
from bdlsparse.samplers.update import Update
from bdlsparse.study import Study
from bdlsparse.training.trajectory import DivergenceError, Trajectory

pytestmark = pytest.mark.xdist_group("resident")
DEVICE, BATCH = ("cuda", 128) if HAS_H100 else ("cpu", 2)
ENTRIES = (
    "EMULATE(find_logits, Batch, false) EMULATE(find_gradients, Batch, true) EMULATE(take_step, Move, false)"
)


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    if not shutil.which("g++"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the emulator needs g++")
    library = tmp_path_factory.mktemp("emulator") / "kernels.so"
    header = Path(__file__).with_name("emulator") / "instructions.h"
    flags = ["-std=c++17", "-O2", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", "-w"]
    command = [
        "g++",
        *flags,
        "-fvisibility-inlines-hidden",
        "-Wl,-Bsymbolic",
        "-include",
        header,
        "-x",
        "c++",
        "-",
        "-o",
        library,
    ]
    subprocess.run(command, input=launching.source(launching.PARTS[1:]) + ENTRIES, text=True, check=True)
    return ctypes.CDLL(library)


@pytest.fixture
def kernels(request, monkeypatch):
    """Its `reversed` turns the order in which the emulator runs a block's warps."""
    order = {"reversed": False}
    if not HAS_H100:
        library = request.getfixturevalue("emulator")

        def launch(device, name, blocks, argument):
            entry = getattr(library, f"emulate_{name}")
            entry(blocks, launching.KERNELS[name], ctypes.byref(argument), order["reversed"])

        monkeypatch.setattr(launching, "launch", launch)
        monkeypatch.setattr(select, "images_at_once", lambda _: 132)
    return order


def network(classes):
    model = bs.ResNet20(classes, seed=0)
    with seeded(0), torch.no_grad():
        for norm in (module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)):
            norm.weight.uniform_(0.5, 1.5), norm.bias.normal_(0, 0.3)
            norm.running_mean.normal_(0, 0.3), norm.running_var.uniform_(2, 4)
    return model.to(DEVICE)


def images(count, classes=3):
    with seeded(1):
        return bs.Split(torch.randn(count, 3, 32, 32), torch.randint(classes, (count,)), (0.5, -1.0, 2.0))


def trajectory(model, data, mask=None, backend="resident", **settings):
    settings = SGHMCSettings(**{"burn_in": 0, "samples": 2, "lr": 1e-3, "batch_size": BATCH} | settings)
    return Trajectory(model, data, settings, mask=mask, seed=0, backend=backend)


def step_of(run):
    """The gradient of one augmented batch, and its loss."""
    with seeded(2, device=run.device):
        loss = run.engine.run_epoch(torch.arange(BATCH).flip(0), [Update(0, 1, 0, 0, 0)], 0)
    return run.support.scatter(run.engine.get_state()[1]), loss


def standardised_by_the_kernel(engine, name, channels):
    side, start = 512 // channels, engine.layout.layers[engine.layout.names.index(name)][-1]
    saved = engine.saved[:, start : start + channels * side**2 // 8]
    # image; two rows; the warp's half, channels and strip; the lane's channel and pixels; row, channel, pixel
    split = saved.reshape(BATCH, side // 4, 2, channels // 16, side // 8, 8, 4, 2, 2, 2)
    return split.permute(0, 3, 8, 5, 2, 1, 7, 4, 6, 9).reshape(BATCH, channels, side, side).float()


def follow(model, engine):
    """Gives `model` the kernel's rounded activations, and checks each. Otherwise some ReLUs would flip."""

    def as_if(exact, other):
        return exact + (other - exact).detach()

    def after_norm(name, norm, inputs, _):
        exact = torch.nn.functional.batch_norm(inputs[0], None, None, training=True)
        kernels = standardised_by_the_kernel(engine, name.removesuffix(".norm"), norm.num_features)
        assert (kernels - exact).norm() < 0.005 * exact.norm(), name
        return as_if(exact, kernels) * norm.weight[:, None, None] + norm.bias[:, None, None]

    for name, module in model.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.register_forward_hook(partial(after_norm, name))
        elif re.fullmatch(r"stem|blocks\.\d(\.shortcut)?", name):
            module.register_forward_hook(lambda _, __, output: as_if(output, output.bfloat16()))


@pytest.mark.parametrize(("classes", "sparsity"), [(10, 0), (100, 0.8)])
def test_every_layer_and_gradient_is_autograds_but_for_rounding(kernels, classes, sparsity):
    kernels["reversed"] = bool(sparsity)
    model, data = network(classes), images(BATCH, classes)
    mask = bs.random_layerwise_mask(model, sparsity, seed=0)
    ours, exact = (trajectory(copy.deepcopy(model), data, mask, name) for name in ("resident", "torch"))
    gradients, loss = step_of(ours)
    follow(exact.model, ours.engine)
    with convolving_on(exact.device):
        exact_gradients, exact_loss = step_of(exact)
    assert loss == pytest.approx(exact_loss, rel=1e-4)
    for name, expected in exact_gradients.items():
        assert (gradients[name] - expected).norm() < 0.04 * expected.norm(), name
    torch.testing.assert_close(
        *(dict(run.model.named_buffers()) for run in (ours, exact)), atol=2e-3, rtol=2e-3
    )


def test_the_monitored_loss_is_that_of_the_model_in_evaluation_mode(kernels):
    run = trajectory(network(10), images(3, 10))
    exact = torch.nn.functional.cross_entropy(network(10).eval()(run.data.x), run.data.y)
    assert run.engine.mean_loss(run.data) == pytest.approx(exact.item(), rel=0.02)


def test_an_ensemble_of_different_masks_predicts_as_pytorch_does(kernels):
    masks = [bs.random_global_mask(network(3), sparsity, seed=0) for sparsity in (0.2, 0.6)]
    chains = [trajectory(network(3), images(4), mask, "torch", samples=1).run(False) for mask in masks]
    ensemble, x = bs.Ensemble(chains), images(2).x.to(DEVICE)
    ours, exact = (ensemble.predict_samples(x, backend=name) for name in ("resident", "torch"))
    torch.testing.assert_close(ours.log(), exact.log(), atol=0.03, rtol=0.02)
    assert (exact[0] - exact[1]).abs().max() > 0.1


def test_a_step_follows_the_rule_and_its_noise_stays_inside_the_mask(kernels):
    mask = bs.random_global_mask(network(3), 0.5, seed=0)
    run, update = trajectory(network(3), images(BATCH), mask), Update(0.5, -0.1, 0.2, 0.03, 0.7)
    gradient = run.support.gather(step_of(run)[0])
    values, momenta = run.engine.get_state()
    with seeded(2, device=run.device):
        run.engine.run_epoch(torch.arange(BATCH).flip(0), [update], 0)
    update.apply(values, momenta, gradient, run.engine.noise[run.engine.active].cpu())
    torch.testing.assert_close(run.engine.get_state(), (values, momenta))
    assert run.engine.noise.std().item() == pytest.approx(1, abs=0.01)
    assert not any(run.model.get_parameter(name).cpu()[~keep].any() for name, keep in mask.items())
    kept_up = run.engine.filters.clone()
    run.engine.mean_loss(replace(run.data, x=run.data.x[:1], y=run.data.y[:1]))  # rounds the weights afresh
    assert kept_up.equal(run.engine.filters)


@pytest.mark.skipif(not HAS_H100, reason="no H100: many steps take too long in the emulator")
def test_a_resumed_run_equals_an_unbroken_one_and_tracks_float32():
    data = images(10 * BATCH + 80)
    interrupted, resumed, unbroken = (trajectory(network(3), data, burn_in=1) for _ in range(3))
    interrupted.advance()
    resumed.resume(interrupted.chain(), interrupted.moving_state())
    torch.testing.assert_close(
        resumed.run(False).state_dict(), unbroken.run(False).state_dict(), rtol=0, atol=0
    )
    plain = replace(data, crop_fill=None)
    ours, exact = (
        trajectory(network(3), plain, None, b, temperature=0).run(False) for b in ("resident", "fused")
    )
    assert ours.trace["loss"].tolist() == pytest.approx(exact.trace["loss"].tolist(), rel=0.02)


def test_a_study_trains_and_predicts_with_them_only_if_asked_and_its_rows_say_so(kernels, tmp_path):
    data = bs.Data(images(2, 10), replace(images(20, 10), crop_fill=None), tuple("0123456789"))
    study, usual = (
        Study("cifar10", "smoke", data=data, cache_dir=tmp_path, workers=1, device=DEVICE, precision=name)
        for name in ("resident", "bfloat16")
    )
    (row,) = study.evaluate([study.sgd()]).itertuples()
    ensemble = study.ensemble(study.sgd())
    assert (ensemble.chains[0].backend.name, usual.sgd().setup.backend) == ("resident", "mixed")
    assert row.settings.endswith(" resident")
    exact = bs.nll(ensemble.predict(data.test.x, backend="torch"), data.test.y)
    assert row.nll != exact
    assert row.nll == pytest.approx(exact, rel=0.03)


@pytest.mark.skipif(HAS_H100, reason="only the emulator can be spoilt")
@pytest.mark.parametrize(
    ("kernel", "name"), [("find_logits", "loss in evaluation"), ("take_step", "gradient")]
)
def test_kernels_that_differ_from_pytorch_are_refused(kernels, monkeypatch, kernel, name):
    launch = launching.launch

    def spoilt(device, launched, blocks, argument):
        launch(device, launched, blocks - (launched == kernel), argument)  # its last block never runs

    monkeypatch.setattr(launching, "launch", spoilt)
    monkeypatch.setattr(select, "check_kernels", self_check.check_kernels.__wrapped__)
    with pytest.raises(RuntimeError, match=f"kernels' {name} is .* off PyTorch's.*backend='mixed'"):
        trajectory(network(3), images(BATCH))


def test_the_source_compiles_for_the_h100_once(monkeypatch):
    pytest.importorskip("cuda.bindings.nvrtc")
    assert launching.compiled().startswith(b"\x7fELF")
    monkeypatch.delattr(launching, "_compile")
    assert all(name.encode() in launching.compiled() for name in launching.KERNELS)


def test_sums_too_large_for_fixed_point_are_a_divergence(kernels):
    data = images(BATCH)
    with pytest.raises(DivergenceError, match="standardised"):
        trajectory(network(3), replace(data, x=data.x * 1e4)).advance()


@pytest.mark.parametrize(
    ("most", "batch_size", "data", "message"),
    [
        (0, 8, images(4), "need an H100"),
        (132, 256, images(4), "at most 131 images"),
        (132, 8, cases(4, (3, 8, 8)), "3 × 32 × 32"),
    ],
)
def test_what_the_kernels_cannot_do_is_refused(monkeypatch, most, batch_size, data, message):
    monkeypatch.setattr(select, "images_at_once", lambda _: most)
    with pytest.raises(ValueError, match=message):
        bs.train_sgd(bs.ResNet20(3), data, batch_size=batch_size, backend="resident")
