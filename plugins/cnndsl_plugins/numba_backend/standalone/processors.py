"""Which processors a library is for, and how it tells before it runs on another."""

from collections import defaultdict
from dataclasses import replace

from cnndsl.errors import Error
from cnndsl_plugins.numba_backend.targets import HOST, TARGETS, Target, target_named

# The bit for each of LLVM's features, by CPUID's leaf, subleaf and register (0 to 3 for A to D).
_CPUID = {
    (1, 0, 2): "sse3=0 ssse3=9 fma=12 sse4.1=19 sse4.2=20 movbe=22 popcnt=23 avx=28 f16c=29",
    (7, 0, 1): "bmi=3 avx2=5 bmi2=8 avx512f=16 avx512dq=17 avx512cd=28 avx512bw=30 avx512vl=31",
    (7, 0, 2): "avx512vnni=11",
    (7, 1, 0): "avxvnni=4 avx512bf16=5",
    (0x80000001, 0, 2): "lzcnt=5",
}
_BITS = {
    "+" + name: (place, 1 << int(bit))
    for place, pairs in _CPUID.items()
    for name, bit in (pair.split("=") for pair in pairs.split())
}
_OSXSAVE = 1 << 27  # in leaf 1: the system saves registers, so that `xgetbv` can say which
_LEVELS = ("x86-64-v4", "x86-64-v3", "x86-64-v2", "x86-64")
_EXTENSIONS = {  # that a precision gains from
    ("x86-64-v4", "int8"): ["+avx512vnni"],
    ("x86-64-v3", "int8"): ["+avxvnni"],
    ("x86-64-v4", "bfloat16"): ["+avx512bf16", "+avx512vnni"],
}


def _features(target: Target) -> set[str]:
    return {each for each in target.features.split(",") if each.startswith("+")}


def target_for(name: str, precision: str) -> Target:
    """`native` is the highest level that this processor has, so that others like it qualify too."""
    target = target_named(name)
    is_x86 = target.triple.startswith("x86_64")
    if not target.triple.startswith("wasm") and "linux" not in target.triple:
        raise Error(
            f"libraries are for Linux only, and {target.triple} is not",
            "give `--target aarch64-linux-gnu` or `x86_64-linux-gnu`, or `cnndsl export` to ONNX",
        )
    if is_x86 and not HOST.triple.startswith("x86_64"):  # llvmlite assembles only for its host
        raise Error("an x86-64 library can be compiled only on an x86-64 machine")
    if target is not HOST:
        return target
    if not is_x86:
        return target_named(HOST.triple.split("-")[0])
    level = next(each for each in _LEVELS if _features(TARGETS[each]) <= _features(HOST))
    extensions = [it for it in _EXTENSIONS.get((level, precision), ()) if it in _features(HOST)]
    features = ",".join([TARGETS[level].features, *extensions])
    return replace(TARGETS[level], features=features, has_idle_adders=HOST.has_idle_adders)


def describe(target: Target) -> str:
    if target.cpu not in _LEVELS:
        return target.triple.split("-")[0]
    extensions = sorted(each[1:] for each in _features(target) - _features(TARGETS[target.cpu]))
    return f"{target.cpu} with {' and '.join(extensions)}" if extensions else target.cpu


def cpuid_masks(target: Target) -> tuple[dict[tuple[int, int, int], int], int]:
    """The bits that must be set in each of CPUID's answers, and in that of `xgetbv`."""
    features = _features(target) if target.cpu in _LEVELS else set()
    masks: dict[tuple[int, int, int], int] = defaultdict(int)
    for place, bit in sorted(map(_BITS.__getitem__, features)):
        masks[place] |= bit
    saved = 0xE6 if "+avx512f" in features else 0x06 if "+avx" in features else 0
    if saved:
        masks[1, 0, 2] |= _OSXSAVE
    return masks, saved
