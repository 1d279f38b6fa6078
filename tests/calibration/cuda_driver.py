"""Runs a case on a real GPU, through the CUDA driver alone."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p

import numpy as np
from kernels import Tiled, bits_of

# The driver's numbers for element types and swizzles.
ELEMENTS = {"u8": 0, "s32": 3, "f16": 6, "f32": 7, "f64": 8, "bf16": 9}
SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}


class Gpu:
    def __init__(self):
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        device, context = c_int(), c_void_p()
        self.call("cuDeviceGet", byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), device)
        self.call("cuCtxSetCurrent", context)

    def call(self, function, *args):
        if status := getattr(self.driver, function)(*args):
            name = ctypes.c_char_p()
            self.driver.cuGetErrorName(status, byref(name))
            raise RuntimeError(f"{function}: {name.value.decode()}")

    def upload(self, array):
        address, data = c_uint64(), array.tobytes()
        self.call("cuMemAlloc_v2", byref(address), c_size_t(len(data)))
        self.call("cuMemcpyHtoD_v2", address, data, c_size_t(len(data)))
        return address

    def tensor_map(self, tiled, address):
        spare = np.zeros(128 + 64, np.uint8)
        aligned = spare[-spare.ctypes.data % 64 :][:128]
        rank, (inner, *outer) = tiled.bits.ndim, reversed(tiled.bits.shape)
        sizes = (c_uint64 * rank)(inner - tiled.padding, *outer)
        strides = (c_uint64 * rank)(*reversed(tiled.bits.strides[:-1]))
        box, steps = (c_uint32 * rank)(*reversed(tiled.box)), (c_uint32 * rank)(*[1] * rank)
        layout = sizes, strides, box, steps, 0, SWIZZLES[tiled.swizzle], 0, int(tiled.nan_fill)
        self.call("cuTensorMapEncodeTiled", c_void_p(aligned.ctypes.data), ELEMENTS[tiled.kind], rank, address, *layout)
        return aligned

    def run(self, case, cubin):
        module, kernel = c_void_p(), c_void_p()
        self.call("cuModuleLoadData", byref(module), cubin)
        self.call("cuModuleGetFunction", byref(kernel), module, b"test")
        arguments = case.source, case.target
        addresses = [self.upload(bits_of(argument)) for argument in arguments]
        values = [
            self.tensor_map(argument, address) if isinstance(argument, Tiled) else np.array([address.value], np.uint64)
            for argument, address in zip(arguments, addresses, strict=True)
        ]
        parameters = (c_void_p * 2)(*(value.ctypes.data for value in values))
        self.call("cuLaunchKernel", kernel, case.grid, 1, 1, case.block, 1, 1, 0, None, parameters, None)
        self.call("cuCtxSynchronize")
        output = bits_of(case.target).copy()
        self.call("cuMemcpyDtoH_v2", c_void_p(output.ctypes.data), addresses[1], c_size_t(output.nbytes))
        for address in addresses:
            self.call("cuMemFree_v2", address)
        self.call("cuModuleUnload", module)
        return output
