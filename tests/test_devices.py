"""What is done for a GPU, as far as a machine without one can tell."""

import warnings
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from toys import cases

import bdlsparse as bs
from bdlsparse.method.common.devices import convolving_on, copied_to
from bdlsparse.method.common.seeding import seeded
from bdlsparse.method.training.trajectory import Trajectory
from bdlsparse.samplers import SGHMCSettings

CUDA = torch.device("cuda")
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU: the CUDA path is not tested here")


def test_a_state_travels_in_one_transfer_for_each_dtype():
    state, transfers = bs.ResNet20(3, seed=0).to(memory_format=torch.channels_last).state_dict(), []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function is torch.ops.aten._to_copy.default:
                transfers.append(args[0].dtype)
            return function(*args, **kwargs or {})

    with Watch():
        copied_to("meta", state)
    assert transfers == [torch.float32, torch.int64]
    copies = copied_to("cpu", state)
    torch.testing.assert_close(copies, dict(state), rtol=0, atol=0)
    assert all(copies[name].data_ptr() != state[name].data_ptr() for name in state)


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="this switch came with PyTorch 2.9")
@pytest.mark.parametrize("users_choice", ["tf32", "ieee"])
def test_convolutions_keep_all_of_float32_whatever_the_user_has_set(users_choice):
    convolutions = torch.backends.cudnn.conv
    default, convolutions.fp32_precision = convolutions.fp32_precision, users_choice
    try:
        with convolving_on(CUDA):
            assert convolutions.fp32_precision == "ieee"
        assert convolutions.fp32_precision == users_choice
    finally:
        convolutions.fp32_precision = default


def test_cudnn_times_its_algorithms_only_if_it_may_and_the_users_flags_come_back():
    cudnn = torch.backends.cudnn
    with convolving_on(CUDA, tune=True):
        assert cudnn.benchmark
    assert (cudnn.allow_tf32, cudnn.benchmark) == (True, False)
    torch.use_deterministic_algorithms(True)
    try:
        with convolving_on(CUDA, tune=True):
            assert not cudnn.benchmark
    finally:
        torch.use_deterministic_algorithms(False)


def test_apples_gpu_is_seeded_and_its_state_restored(monkeypatch):
    generator = torch.Generator().manual_seed(1)
    monkeypatch.setattr(torch.mps, "_get_default_mps_generator", lambda: generator)
    monkeypatch.setattr(torch.mps, "manual_seed", generator.manual_seed)
    before, draws = generator.get_state(), []
    for seed in (0, 0, 1):
        with seeded(seed, device=torch.device("mps")):
            draws.append(torch.rand((), generator=generator).item())
    assert draws[0] == draws[1] != draws[2]
    assert generator.get_state().equal(before)


@NO_GPU
def test_an_epoch_with_its_sample_waits_for_the_gpu_only_a_few_times():
    images = replace(cases(200, (3, 8, 8)), crop_fill=(0.0,) * 3)
    settings = SGHMCSettings(burn_in=0, samples=2, lr=1e-4, batch_size=8)
    run = Trajectory(bs.ResNet20(3, seed=0).cuda(), images, settings, mask=None, seed=0, monitor=images)
    run.advance()
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True, action="always") as waits:
            run.advance()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert 0 < len(waits) < 15
