"""ResNet20's fast path against plain PyTorch. Each test also runs on a GPU, where there is one."""

from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from toys import cases, mlp

import bdlsparse as bs
from bdlsparse.method.backends import fused
from bdlsparse.method.training.trajectory import Trajectory
from bdlsparse.samplers import SGHMCSettings
from bdlsparse.study.execution.worker import reproducibly

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU: the CUDA path is not tested here")
IMAGES = replace(cases(20, (3, 8, 8)), crop_fill=(0.0,) * 3)  # two whole batches, and a short one
MASK = bs.random_global_mask(bs.ResNet20(3), 0.5, seed=0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NO_GPU)])
def device(request):
    with reproducibly():
        yield request.param


def trajectory(device, backend="fused", **settings):
    defaults = {"burn_in": 1, "samples": 2, "lr": 1e-4, "schedule": "cosine", "batch_size": 8}
    if backend == "mixed" and device == "cuda" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this GPU has no bfloat16")
    model = bs.ResNet20(3, seed=0).to(device)
    return Trajectory(model, IMAGES, SGHMCSettings(**defaults | settings), mask=MASK, seed=0, backend=backend)


@pytest.mark.parametrize("method", ["SGD", "SGHMC"])
def test_without_noise_it_moves_as_plain_pytorch_does(device, method):
    def run(backend):
        if method == "SGHMC":
            return trajectory(device, backend, temperature=0, burn_in=0).run(False)
        model = bs.ResNet20(3, seed=0).to(device)
        options = {"epochs": 2, "lr": 1e-4, "weight_decay": 0.5, "batch_size": 8}
        trained = bs.train_sgd(model, IMAGES, mask=MASK, seed=0, backend=backend, **options)
        assert model.stem.conv.weight.cpu().equal(trained.state_dict()["stem.conv.weight"])
        return trained

    fast, plain = run("auto"), run("torch")
    assert (fast.backend.name, plain.backend.name) == ("fused", "torch")
    start = plain.support.gather(dict(bs.ResNet20(3, seed=0).named_parameters()))
    assert (fast.values - plain.values).norm() < 0.02 * (plain.values - start).norm()
    torch.testing.assert_close(fast.buffers, plain.buffers, atol=5e-3, rtol=5e-3)
    assert fast.trace["loss"].tolist() == pytest.approx(plain.trace["loss"].tolist(), rel=1e-2)


@pytest.mark.parametrize("backend", ["fused", "mixed"])
def test_the_noise_has_its_variance_and_stays_inside_the_mask(device, backend):
    run = trajectory(device, backend, lr=1e-9, friction=1.0, temperature=5.0)
    run.advance()
    assert run.history[0][3] == pytest.approx(2 * 5, rel=0.02)  # with full friction, r is the noise alone
    assert run.engine.values.dtype == run.engine.velocity.dtype == torch.float32
    assert not any(run.model.get_parameter(name).cpu()[~keep].any() for name, keep in MASK.items())


def test_mixed_precision_stays_close_to_float32(device):
    full, mixed = (
        trajectory(device, backend, lr=1e-9).run(False).trace["loss"] for backend in ("fused", "mixed")
    )
    assert not mixed.equals(full)
    assert mixed.tolist() == pytest.approx(full.tolist(), rel=0.1)


def test_a_resumed_run_equals_an_unbroken_one(device):
    interrupted, resumed = trajectory(device), trajectory(device)
    interrupted.advance()
    resumed.resume(interrupted.chain(), interrupted.moving_state())
    torch.testing.assert_close(
        resumed.run(False).state_dict(), trajectory(device).run(False).state_dict(), rtol=0, atol=0
    )


def test_a_recorded_step_gives_the_same_chain_as_an_eager_one(device, monkeypatch):
    def stand_in(step, _):
        for _ in range(fused.WARM_UP_STEPS):
            step()
        return step

    if device == "cpu":
        monkeypatch.setattr(fused, "record", stand_in)
    states = []
    for records in (True, False):
        monkeypatch.setattr(fused, "can_record", lambda _, records=records: records)
        run = trajectory(device)
        assert (run.engine.replay is not None) == records
        states.append(run.run(False).state_dict())
    torch.testing.assert_close(*states)


def test_an_epoch_reads_one_number_back_from_the_device():
    reads = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if {torch.Tag.data_dependent_output} & {*function.tags} or "nonzero" in str(function):
                reads.append(function)
            return function(*args, **kwargs or {})

    engine = trajectory("cpu").engine
    with Watch():
        engine.run_epoch(
            torch.arange(20),
            SGHMCSettings(lr=1e-4, burn_in=1, thin=1, prior_precision=1).updates(0, 3, 20),
            0,
        )
    assert len(reads) == 1


def test_other_models_are_refused_or_take_the_plain_path():
    with pytest.raises(ValueError, match="only an unaltered ResNet20"):
        bs.train_sgd(mlp(), cases(), backend="mixed")
    model = bs.ResNet20(3, seed=0)
    model.head.bias.requires_grad_(False)
    assert bs.train_sgd(model, IMAGES, epochs=1, seed=0).backend.name == "torch"
