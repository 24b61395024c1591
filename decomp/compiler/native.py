"""LLVM: from assembly to machine code for this processor."""

import contextlib
import ctypes
import functools
import importlib
import os
import threading
from typing import Any

#: Held while LLVM runs, so that a fork cannot copy it half way.
LOCK = threading.RLock()
_HELD = contextlib.ExitStack()


def _hold_locks() -> None:
    _HELD.enter_context(LOCK)
    if llvm.cache_info().currsize:  # llvmlite also takes its own lock to free an object.
        _HELD.enter_context(llvm().ffi.lib._lock)  # noqa: SLF001


def _release_locks() -> None:
    _HELD.pop_all().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_hold_locks, after_in_parent=_release_locks, after_in_child=_release_locks
    )


@functools.cache
def llvm() -> Any:
    """llvmlite's bindings, ready to generate code."""
    try:
        binding = importlib.import_module("llvmlite.binding")
    except ImportError as error:
        raise ImportError("decomp.jit needs llvmlite: pip install 'primref[jit]'") from error
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@functools.cache
def has_avx512() -> bool:
    """Whether this processor has 32 registers of 512 bits."""
    return bool(llvm().get_host_cpu_features().get("avx512f"))


class Library:
    """The machine code for some assembly. It lives as long as this object."""

    def __init__(self, assembly: str) -> None:
        binding = llvm()
        with LOCK:
            # A context never frees its constants, so each library has its own.
            self._context = binding.create_context()
            module = binding.parse_assembly(assembly, self._context)
            machine = binding.Target.from_default_triple().create_target_machine(
                cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten()
            )
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            passes = binding.create_new_module_pass_manager()
            passes.add_sroa_pass()
            passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
            options = binding.create_pipeline_tuning_options()
            passes.run(module, binding.create_pass_builder(machine, options))
            self._engine = binding.create_mcjit_compiler(module, machine)
            # To save registers, this pass would run the parts of a vector one after the other,
            # which costs a polynomial a fifth of its speed. The option is global, so put it back.
            binding.set_option("primref", "-enable-misched=false")
            try:
                self._engine.finalize_object()
            finally:
                binding.set_option("primref", "-enable-misched=true")

    def address(self, name: str) -> int:
        """Where the function `name` starts."""
        with LOCK:
            return int(self._engine.get_function_address(name))

    def function(self, name: str, *parameters: Any) -> Any:
        """The function `name`, which releases the interpreter lock while it runs."""
        return ctypes.CFUNCTYPE(None, *parameters)(self.address(name))
