"""Compile a kernel for this CPU, and make it a target of XLA's foreign function interface."""

import ctypes
import functools
import hashlib
import threading
from typing import Any

import jax
from llvmlite import binding

from hpcnqs.ansatz.machine_code.llvm import LANES, Function, Index, Memory

_DECLARATIONS = f"""
declare <{LANES} x float> @llvm.sqrt.v{LANES}f32(<{LANES} x float>)
declare i64 @llvm.smin.i64(i64, i64)
"""
# The structures of xla/ffi/api/c_api.h, whose layout XLA keeps stable. On registration the frame
# has an extension that asks which version they are from: 0.3.
_HANDLER = """
%List = type { i64, ptr, i64, ptr, ptr }
%Frame = type { i64, ptr, ptr, ptr, i32, %List, %List }
%Buffer = type { i64, ptr, i32, ptr, i64, ptr }
%Extension = type { i64, i32, ptr, ptr }
%Metadata = type { i64, i64, ptr, i32, i32, i32 }
define ptr @handler(ptr %frame) {
  %link = getelementptr %Frame, ptr %frame, i32 0, i32 1
  %extension = load ptr, ptr %link
  %plain = icmp eq ptr %extension, null
  br i1 %plain, label %run, label %extended
extended:
  %tag = getelementptr %Extension, ptr %extension, i32 0, i32 1
  %kind = load i32, ptr %tag
  %asks = icmp eq i32 %kind, 1
  br i1 %asks, label %answer, label %run
answer:
  %slot = getelementptr %Extension, ptr %extension, i32 0, i32 3
  %metadata = load ptr, ptr %slot
  %version = getelementptr %Metadata, ptr %metadata, i32 0, i32 1
  store { i64, ptr, i32, i32 } { i64 24, ptr null, i32 0, i32 3 }, ptr %version
  ret ptr null
run:
  call void @f0(ptr %frame)
  ret ptr null
}
"""
_ENGINES: dict[str, Any] = {}  # each owns its machine code
_COMPILING = threading.Lock()


@functools.cache
def features() -> dict[str, bool]:
    return binding.get_host_cpu_features()


class Call:
    """A kernel being written, and its operands and results by position."""

    def __init__(self) -> None:
        self.code = Function({}, "kernel", 1)

    def _field(self, side: int, number: int, field: int) -> str:
        emit = self.code.value

        def follow(path: str) -> str:
            return emit(f"load ptr, ptr {emit(f'getelementptr {path}')}")

        listed = follow(f"%Frame, ptr %p0, i32 0, i32 {side}, i32 4")
        buffer = follow(f"ptr, ptr {listed}, i64 {number}")
        return follow(f"%Buffer, ptr {buffer}, i32 0, i32 {field}")

    def operand(self, number: int, element: str = "float", shared: bool = True) -> Memory:
        return Memory(self.code, self._field(5, number, 3), element, shared)

    def result(self, number: int, element: str = "float") -> Memory:
        return Memory(self.code, self._field(6, number, 3), element)

    def length(self, number: int, of_result: bool = False) -> Index:
        """Of a buffer's first axis."""
        return Memory(self.code, self._field(5 + of_result, number, 5), "i64", True).index(0)

    def register(self) -> str:
        """The target's name, which follows from the code alone."""
        functions = self.code.module.values()
        text = _DECLARATIONS + _HANDLER + "".join(function.text() for function in functions)
        name = "hpcnqs_" + hashlib.sha256(text.encode()).hexdigest()[:16]
        with _COMPILING:  # a second engine would free the code that XLA has been given
            if name not in _ENGINES:
                _ENGINES[name] = _compiled(text)
                handler = ctypes.CFUNCTYPE(None)(_ENGINES[name].get_function_address("handler"))
                jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
        return name


def _compiled(text: str) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
    )
    module = binding.parse_assembly(text)
    module.verify()
    return binding.create_mcjit_compiler(module, machine)
