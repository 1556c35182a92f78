"""The processors that we can plan and compile for.

A process works for one target only, since the kernels and the cost rules take it as constants
from machine.py. So work for another target runs in another process.
"""

import io
import json
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from pkgutil import resolve_name
from typing import Any, TypeVar

import llvmlite.binding as llvm

from cnndsl import ops
from cnndsl.errors import Error, PluginError

Result = TypeVar("Result")
VARIABLE = "_CNNDSL_TARGET"  # tells a child process its target


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str  # as LLVM writes them: "+avx2,+fma"
    has_idle_adders: bool = False  # beside its multipliers, as AMD's have from Zen 4; only tuning


# Numba's own variables narrow the host: NUMBA_CPU_NAME=generic gives the narrowest vectors.
_cpu = os.environ.get("NUMBA_CPU_NAME", llvm.get_host_cpu_name())
_features = "" if _cpu == "generic" else llvm.get_host_cpu_features().flatten()
_features = os.environ.get("NUMBA_CPU_FEATURES", _features)
_is_zen_4 = {"+sse4a", "+avx512f", "+avx512vnni", "+avx512bf16"} <= set(_features.split(","))
HOST = Target(llvm.get_process_triple(), _cpu, _features, has_idle_adders=_is_zen_4)

_X86 = HOST.triple if HOST.triple.startswith("x86_64") else "x86_64-unknown-linux-gnu"
_V2 = "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt"
_V3 = f"{_V2},+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe"
_V4 = f"{_V3},+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"
_WASM = "+simd128,+bulk-memory,+bulk-memory-opt,+sign-ext,+nontrapping-fptoint"
TARGETS = {
    "native": HOST,
    "x86-64": Target(_X86, "x86-64", ""),
    "x86-64-v2": Target(_X86, "x86-64-v2", _V2),
    "x86-64-v3": Target(_X86, "x86-64-v3", _V3),
    "x86-64-v4": Target(_X86, "x86-64-v4", _V4),
    "x86_64-linux-gnu": Target("x86_64-unknown-linux-gnu", "x86-64-v3", _V3),
    "aarch64-linux-gnu": Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
    "wasm32": Target("wasm32-unknown-unknown", "mvp", _WASM),
}


def target_named(text: str) -> Target:
    """One of TARGETS. A triple may have its vendor, or leave out its last parts."""
    parts = [each for each in text.lower().split("-") if each not in ("unknown", "pc")]
    for name, target in TARGETS.items():
        if parts and parts != ["x86"] and name.split("-")[: len(parts)] == parts:  # x86 is 32-bit
            return target
    raise PluginError(f"there is no target `{text}`", f"choose from {', '.join(TARGETS)}")


def this_target() -> Target:
    return Target(*json.loads(os.environ[VARIABLE])) if VARIABLE in os.environ else HOST


def python_for(target: Target, module: str, *arguments: str) -> "subprocess.Popen[bytes]":
    """Start one of this package's modules in a process that works for `target`."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    environment |= {
        VARIABLE: json.dumps(astuple(target)),
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "NUMBA_CPU_NAME": HOST.cpu,
        "NUMBA_CPU_FEATURES": HOST.features,
        "NUMBA_LOOP_VECTORIZE": "0",  # the kernels are vectorised by hand
    }
    command = [sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=pipe)


def _is_built_in(op: ops.Op) -> bool:
    if isinstance(op, ops.Elementwise):
        return getattr(ops, op.function, None) == op
    return type(op).__module__.startswith("cnndsl.")


class _Pickler(pickle.Pickler):
    """Passes a Program without its lambdas, and without a plugin's code."""

    def reducer_override(self, given: Any) -> Any:
        match given:
            case ops.Program():  # its tensors go first and in order, or a deep one overflows
                given = ops.expanded(given, keep=lambda each: _is_built_in(each.op))
                return ops.Program, ((), ()), {"tensors": given.tensors} | vars(given)
            case ops.Op() if not _is_built_in(given):
                raise PluginError(f"the op {given.name} has no kernel, so it cannot be compiled")
            case ops.Elementwise(function):
                return resolve_name, (f"cnndsl.ops:{function}",)
            case ops.Weight():
                return replace(given, initial=None).__reduce__()
        return NotImplemented


def run_for(target: Target, function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, in a process for `target`. All that passes either way is pickled."""
    _Pickler(call := io.BytesIO()).dump((function, arguments))
    with python_for(target, "targets") as child:
        try:
            answer, messages = child.communicate(call.getvalue())
        finally:
            child.kill()  # still running only if this process was interrupted
    if child.returncode:
        cause = messages.decode(errors="replace").strip()[-2000:]
        cause = cause or f"its process ended with status {child.returncode}; memory may be short"
        raise PluginError(f"could not compile for {target.triple}: {cause}")
    if isinstance(result := pickle.loads(answer), Error):
        raise result
    return result


def _answer() -> Any:
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        return function(*arguments)
    except Error as error:
        return error


if __name__ == "__main__":
    pickle.dump(_answer(), sys.stdout.buffer)
