"""Compiles a kernel with numba, keeps its machine code on disk, and loads it with llvmlite.

numba's own cache misses an edit to a step in another file, and takes 0.3 s to start. Here a file
is named by a digest of all that its code depends on, so a stale one is never found.
"""

from __future__ import annotations

import ctypes
import hashlib
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from astrosplit.kernels import translation
from astrosplit.kernels.translation import describe, result_types, translated

# For each argument: its type, its number of axes (0 for a number), and whether it is contiguous.
Signature = tuple[tuple[np.dtype[Any], int, bool], ...]

_OPTIONS = {"error_model": "numpy", "forceinline": True, "no_cpython_wrapper": True}
_engines: list[Any] = []  # each owns the memory of one kernel's code


def signature_of(arguments: tuple[Any, ...]) -> Signature:
    return tuple([(a.dtype, a.ndim, a.flags.c_contiguous) for a in map(np.asarray, arguments)])


def load(function: Callable[..., Any], signature: Signature) -> Callable[..., Any] | None:
    """The stored kernel, if there is a sound one for this code on this machine."""
    name = _folder_name(function, signature)
    for folder in (root / name for root in _cache_roots()):
        if os.path.isdir(folder):  # asked first, as naming the machine needs llvmlite
            with suppress(OSError):
                digest, _, content = (folder / _machine_name()).read_bytes().partition(b"\n")
                if digest.decode("latin-1") == _digest(content) and (address := _link(content)):
                    return _callable(address, function, signature)
    return None


def build(function: Callable[..., Any], signature: Signature) -> Callable[..., Any]:
    """Compile the kernel, and store it in the first cache folder that can be written."""
    entry = _compile(function, signature)
    module = _stripped(entry.inspect_llvm(), entry.native_name)
    symbols = [own for own in (*module.functions, *module.global_variables) if own.is_declaration]
    needs = [own.name for own in symbols if not own.name.startswith("llvm.")]
    head = json.dumps({"entry": entry.native_name, "needs": needs})
    content = head.encode() + b"\n" + _target_machine().emit_object(module)
    for root in _cache_roots():
        with suppress(OSError):
            _store(root / _folder_name(function, signature) / _machine_name(), content)
            break
    _engines.append(entry)
    return _callable(_link(content) or entry.address, function, signature)


def _compile(function: Callable[..., Any], signature: Signature) -> Any:
    """A C function that takes each array as an address, a shape and, if needed, strides."""
    import numba
    from numba.types import CPointer, intp

    types, arguments = [], []

    def parameter(kind: Any) -> str:
        types.append(kind)
        return f"p{len(types) - 1}"

    def lengths(axes: int) -> str:
        return "(" + "".join(f"{parameter(intp)}, " for _ in range(axes)) + ")"

    for dtype, axes, contiguous in signature:
        kind = numba.from_dtype(dtype)
        if not axes:
            arguments.append(parameter(kind))
            continue
        address, shape = parameter(CPointer(kind)), lengths(axes)
        array = f"carray({address}, {shape})"
        arguments.append(array if contiguous else f"as_strided({array}, {shape}, {lengths(axes)})")
    kinds = [numba.from_dtype(np.dtype(kind)) for kind in result_types(function)]
    results = [f"carray({parameter(CPointer(kind))}, 1)[0]" for kind in kinds]
    source = (
        f"def entry({', '.join(f'p{i}' for i in range(len(types)))}):\n"
        f"    {', '.join(results) or '_'} = kernel({', '.join(arguments)})\n"
        "    return 1"
    )
    names = {
        "__name__": __name__,
        "carray": numba.carray,
        "as_strided": np.lib.stride_tricks.as_strided,
        "kernel": translated(function, _inlined, lambda constant: constant),
    }
    exec(source, names)
    return numba.cfunc(intp(*types), error_model="numpy")(names["entry"])


def _inlined(function: Any) -> Any:
    import numba

    return numba.njit(**_OPTIONS)(function)


def _stripped(assembly: str, entry: str) -> Any:
    """Without the code that is never reached, which is all that calls numba's runtime."""
    import llvmlite.binding as llvm

    module = llvm.parse_assembly(assembly)
    for own in (*module.functions, *module.global_variables):
        if not own.is_declaration and own.name != entry:
            own.linkage = "internal"
    if hasattr(llvm, "create_module_pass_manager"):  # up to llvmlite 0.44
        passes = llvm.create_module_pass_manager()
        passes.add_ipsccp_pass()
        passes.add_global_dce_pass()
        passes.run(module)
    else:
        passes, machine = llvm.create_new_module_pass_manager(), _target_machine()
        passes.add_ipsccp_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def _callable(address: int, function: Any, signature: Signature) -> Callable[..., Any]:
    kinds, c_type = result_types(function), np.ctypeslib.as_ctypes_type
    result_c_types = [c_type(np.dtype(kind)) for kind in kinds]
    types: list[Any] = []
    for dtype, axes, contiguous in signature:
        lengths = [ctypes.c_ssize_t] * (axes if contiguous else 2 * axes)
        types += [ctypes.c_void_p, *lengths] if axes else [c_type(dtype)]
    entry = ctypes.CFUNCTYPE(ctypes.c_ssize_t, *types, *map(ctypes.POINTER, result_c_types))(
        address
    )

    def run(*arguments: Any) -> Any:
        results = [make() for make in result_c_types]
        flat: list[Any] = []
        for value, (_, axes, contiguous) in zip(arguments, signature, strict=True):
            if axes:
                flat += value.ctypes.data, *value.shape, *(() if contiguous else value.strides)
            else:
                flat.append(value)
        if not entry(*flat, *results):  # numba has printed the exception, and returned 0
            raise RuntimeError(f"The kernel {function.__name__} failed.")
        numbers = tuple(kind(result.value) for kind, result in zip(kinds, results, strict=True))
        return numbers if len(numbers) > 1 else numbers[0] if numbers else None

    return run


def _link(content: bytes) -> int | None:
    """The address of the loaded code, unless it calls a function that this process lacks."""
    import llvmlite.binding as llvm

    head, _, code = content.partition(b"\n")
    about = json.loads(head)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    if not all(map(llvm.address_of_symbol, about["needs"])):
        return None
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return engine.get_function_address(about["entry"])


def _target_machine() -> Any:
    """As numba sets up its own."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = _processor()
    target = llvm.Target.from_triple(triple)
    reloc = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(cpu, features, opt=3, reloc=reloc, jit=True)


@cache
def _processor() -> tuple[str, str, str]:
    import llvmlite.binding as llvm

    features = ""
    with suppress(RuntimeError):  # LLVM cannot list them on every system
        features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


@cache
def _machine_name() -> str:
    from importlib.metadata import version

    import llvmlite

    versions = sys.version, np.__version__, version("numba"), llvmlite.__version__
    settings = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith("NUMBA_") and name != "NUMBA_CACHE_DIR"
    )
    return _digest(repr((_processor(), versions, settings)).encode())


def _folder_name(function: Callable[..., Any], signature: Signature) -> str:
    code = _OWN_CODE, describe(function), result_types(function), signature
    return f"{function.__name__}-{_digest(repr(code).encode())}"


def _cache_roots() -> list[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "astrosplit")]
    users = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [Path(__file__).with_name("__pycache__"), Path(users, "astrosplit")]


def _store(path: Path, content: bytes) -> None:
    """Whole or not at all, however many processes write it at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(os.urandom(8).hex())
    try:
        draft.write_bytes(_digest(content).encode() + b"\n" + content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


_OWN_CODE = [_digest(Path(file).read_bytes()) for file in (__file__, translation.__file__)]
