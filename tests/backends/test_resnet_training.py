"""The kernels that train ResNet20, against autograd in float64 and against plain PyTorch."""

import copy
import os
import platform
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy
from toys import ROOT, cases, python

import bdlsparse as bs
from bdlsparse.method.backends.simd.vectors import LANES
from bdlsparse.method.backends.sparse_resnet.training import SparseResNetEngine
from bdlsparse.method.common.active_weights import Support
from bdlsparse.method.training.trajectory import Trajectory
from bdlsparse.samplers import SGHMCSettings

IMAGES = replace(cases(21, (3, 32, 32)), crop_fill=(0.0,) * 3)  # a whole batch of 16, and a short one
SPARSITIES = [0, 0.5, 0.7, 0.83, 0.96, 0.999]  # the first two multiply by Winograd's method
MASK = bs.random_global_mask(bs.ResNet20(3), 0.8, seed=0)


def trajectory(backend="sparse", **changes):
    defaults = {"burn_in": 1, "samples": 2, "lr": 1e-4, "schedule": "cosine", "batch_size": 16}
    model, chain = bs.ResNet20(3, seed=0), SGHMCSettings(**defaults | changes)
    return Trajectory(model, IMAGES, chain, mask=MASK, seed=0, backend=backend, monitor=IMAGES)


def with_the_gates_of(engine, model, x):
    """The logits, with each ReLU open where the engine's is. Rounding can tip one that is at zero."""

    def relu(values, source):
        maps = torch.from_numpy(source.upstream.inputs.first).double()
        maps = maps.view(-1, source.side, source.channels, source.side, LANES).permute(0, 4, 2, 1, 3)
        scale, _, shift = torch.from_numpy(source.upstream.inputs.terms).view(-1, 3, 1, 1).unbind(1)
        gate = (maps.flatten(0, 1)[: len(x)] * scale + shift) > 0
        assert (values.abs() * (gate != (values > 0))).max() < 1e-3
        return values * gate

    maps = relu(model.stem(x), engine.passes.blocks[0].first.source)
    for block, twin in zip(model.blocks, engine.passes.blocks, strict=True):
        inner = relu(block.first(maps), twin.second.source)
        maps = relu(block.second(inner) + block.shortcut(maps), twin.output)
    return model.head(maps.mean(dim=(2, 3)))


@pytest.mark.filterwarnings("ignore::bdlsparse.EmptyLayerWarning")
@settings(max_examples=8, deadline=None, derandomize=True)
@given(seed=st.integers(0, 99), size=st.integers(2, 19), sparsity=st.sampled_from(SPARSITIES))
def test_loss_gradient_and_statistics_are_those_of_autograd(seed, size, sparsity):
    model, generator = bs.ResNet20(3, seed=seed), torch.Generator().manual_seed(seed)
    mask = bs.random_global_mask(model, sparsity, seed=seed)
    for name, parameter in model.named_parameters():
        if name in mask:
            parameter.data *= mask[name]
        else:
            parameter.data += 0.2 * torch.randn(parameter.shape, generator=generator)
    support, exact = Support.of(model, mask), copy.deepcopy(model).double()
    engine = SparseResNetEngine(model, IMAGES, support, [21])
    for x, y in ((IMAGES.x.flip(0), IMAGES.y), (IMAGES.x[:size], IMAGES.y[:size])):  # the first leaves traces
        exact.zero_grad()
        loss = engine.loss_and_gradient(x, y)
        expected = cross_entropy(with_the_gates_of(engine, exact, x.double()), y)
        assert loss == pytest.approx(expected.item(), rel=1e-4)
    expected.backward()
    gradient = support.gather({name: parameter.grad for name, parameter in exact.named_parameters()})
    for place in support.slices.values():
        error = (engine.gradient - gradient)[place].norm()
        assert error <= 1e-3 * gradient[place].norm() + 1e-5 * gradient.norm()
    for name, statistic in model.named_buffers():
        if "running" in name:
            torch.testing.assert_close(statistic, exact.get_buffer(name).float(), atol=1e-4, rtol=1e-4)


def test_without_noise_a_chain_moves_as_in_plain_pytorch():
    ours, plain = (
        trajectory(backend, temperature=0, burn_in=0).run(False) for backend in ("sparse", "torch")
    )
    start = plain.support.gather(dict(bs.ResNet20(3, seed=0).named_parameters()))
    assert (ours.values - plain.values).norm() < 0.02 * (plain.values - start).norm()
    torch.testing.assert_close(ours.buffers, plain.buffers, atol=5e-3, rtol=5e-3)
    assert ours.history[:, :3] == pytest.approx(plain.history[:, :3], rel=1e-2)  # rate, loss and iNLL


@pytest.mark.parametrize("backend", ["sparse", "fused"])
def test_one_cycle_moves_as_in_plain_pytorch(backend):
    options = {"mask": MASK, "epochs": 1, "lr": 1e-4, "schedule": "one-cycle", "batch_size": 7, "seed": 0}
    ours, plain = (
        bs.train_sgd(bs.ResNet20(3, seed=0), IMAGES, backend=b, **options) for b in (backend, "torch")
    )
    start = plain.support.gather(dict(bs.ResNet20(3, seed=0).named_parameters()))
    assert (ours.values - plain.values).norm() < 0.02 * (plain.values - start).norm()


@pytest.mark.skipif(
    platform.machine() != "x86_64" or LANES != 16, reason="no other vector unit to compile for"
)
def test_the_kernels_also_pass_with_the_16_narrower_registers_of_avx2(tmp_path):
    target = {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    code = "import sys, pytest, bdlsparse.method.backends.simd.vectors as v; "
    code += "print(v.LANES); sys.exit(pytest.main())"
    printed = python(code, __file__, "-k", "those_of_autograd", env=os.environ | target, cwd=ROOT)
    assert printed.startswith("8\n")
    assert "1 passed" in printed


def test_the_noise_has_its_variance():
    run = trajectory(lr=1e-9, friction=1.0, temperature=5.0)
    run.advance()
    assert run.history[0][3] == pytest.approx(2 * 5, rel=0.03)  # with full friction, r is the noise alone


def test_a_resumed_run_equals_an_unbroken_one():
    interrupted, resumed = trajectory(), trajectory()
    interrupted.advance()
    resumed.resume(interrupted.chain(), interrupted.moving_state())
    torch.testing.assert_close(
        resumed.run(False).state_dict(), trajectory().run(False).state_dict(), rtol=0, atol=0
    )


def test_a_tiny_run_learns_and_a_wild_one_leaves_the_model_alone():
    model = bs.ResNet20(3, seed=0)
    before, options = copy.deepcopy(model.state_dict()), {"mask": MASK, "seed": 0, "backend": "sparse"}
    with pytest.raises(bs.DivergenceError):
        bs.train_sgd(model, IMAGES, epochs=3, lr=1e30, **options)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    trained = bs.train_sgd(model, (IMAGES.x, IMAGES.y), epochs=25, lr=0.1, milestones=(), **options)
    assert trained.trace["loss"].iloc[-1] < 0.2 * trained.trace["loss"].iloc[0]


def test_auto_takes_the_kernels_only_where_they_are_possible_and_faster(monkeypatch):
    def backend(data=IMAGES, mask=MASK, asked="auto", **options):
        model = bs.ResNet20(3)
        return Trajectory(model, data, SGHMCSettings(), mask=mask, seed=0, backend=asked, **options).backend

    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    assert backend().name == backend(mask=None).name == "sparse"
    with monkeypatch.context() as patch:
        patch.setattr(torch, "get_num_threads", lambda: 4)
        assert (backend().name, backend(mask=None).name) == ("sparse", "fused")
    obstacles = {
        "3 × 32 × 32": {"data": cases(4, (3, 8, 8))},
        "32 × 32": {"monitor": cases(4, (3, 8, 8))},
        "biases": {"mask": MASK | {"head.bias": torch.tensor([True, False, True])}},
    }
    for cause, changes in obstacles.items():
        assert backend(**changes).name == "fused"
        with pytest.raises(ValueError, match=cause):
            backend(**changes, asked="sparse")


def test_a_resnet_with_other_tensors_is_kept_from_the_kernels():
    resized, without_statistics = bs.ResNet20(3), bs.ResNet20(3)
    resized.head.weight.data, resized.head.bias.data = torch.zeros(5, 64), torch.zeros(5)
    without_statistics.stem.norm.running_mean = without_statistics.stem.norm.running_var = None
    for model in (resized, without_statistics):
        with pytest.raises(ValueError, match="unaltered"):
            bs.train_sgd(model, IMAGES, backend="sparse")
