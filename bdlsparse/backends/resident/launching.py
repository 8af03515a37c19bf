"""Compiling the kernels with NVRTC, which comes with PyTorch, and starting them on its stream."""

import ctypes
import functools
import hashlib
from pathlib import Path
from typing import Any

import torch

from ...common.files import default_folder, write_atomically
from .layout import SHARED_BYTES, STEP_SHARED_BYTES, THREADS, WORD_SPACING

PARTS = ("instructions", "convolutions", "memory", "batch_norm", "network", "update")
KERNELS = {"find_logits": SHARED_BYTES, "find_gradients": SHARED_BYTES, "take_step": STEP_SHARED_BYTES}


def source(parts: tuple[str, ...] = PARTS) -> str:
    texts = [(Path(__file__).with_name("static") / f"{part}.cuh").read_text("utf-8") for part in parts]
    return "\n".join([f"constexpr int SHARED_BYTES = {SHARED_BYTES}, WORD_SPACING = {WORD_SPACING};", *texts])


def _checked(results: tuple[Any, ...]) -> Any:
    status, *values = results
    if status != 0:
        raise RuntimeError(f"CUDA reports {status.name}. backend='mixed' does without our kernels.")
    return values[0] if values else None


def compiled() -> bytes:
    """Compiling takes half a minute, so the result is kept."""
    key = hashlib.sha256(f"{torch.version.cuda} {source()}".encode()).hexdigest()[:24]
    path = default_folder("kernels") / f"{key}.cubin"
    if not path.exists():
        write_atomically(path, _compile())
    return path.read_bytes()


def _compile() -> bytes:
    from cuda.bindings import nvrtc

    program = _checked(nvrtc.nvrtcCreateProgram(source().encode(), b"resident.cu", 0, [], []))
    options = [b"--gpu-architecture=sm_90", b"--std=c++17", b"--device-as-default-execution-space"]
    if nvrtc.nvrtcCompileProgram(program, len(options), options)[0] != 0:
        log = bytes(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
        nvrtc.nvrtcGetProgramLog(program, log)
        raise RuntimeError(f"The kernels did not compile; backend='mixed' does without them.\n{log.decode()}")
    binary = bytes(_checked(nvrtc.nvrtcGetCUBINSize(program)))
    _checked(nvrtc.nvrtcGetCUBIN(program, binary))
    return binary


@functools.cache
def _functions(device: torch.device) -> dict[str, Any]:
    from cuda.bindings import driver

    torch.cuda.synchronize(device)  # makes PyTorch's context this thread's
    module, functions = _checked(driver.cuModuleLoadData(compiled())), {}
    limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    for name, shared_bytes in KERNELS.items():
        functions[name] = _checked(driver.cuModuleGetFunction(module, name.encode()))
        _checked(driver.cuFuncSetAttribute(functions[name], limit, shared_bytes))
    return functions


def launch(device: torch.device, name: str, blocks: int, argument: ctypes.Structure) -> None:
    from cuda.bindings import driver

    with torch.cuda.device(device):
        stream = driver.CUstream(torch.cuda.current_stream().cuda_stream)
        pointer = ctypes.c_void_p(ctypes.addressof(argument))
        call = (_functions(device)[name], blocks, 1, 1, THREADS, 1, 1, KERNELS[name], stream)
        if name == "find_gradients":  # the driver then refuses blocks that cannot all run at once
            _checked(driver.cuLaunchCooperativeKernel(*call, ctypes.addressof(pointer)))
        else:
            _checked(driver.cuLaunchKernel(*call, ctypes.addressof(pointer), 0))
