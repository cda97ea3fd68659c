"""The functions outside that compiled code calls: the C library's, and those that SciPy exports to Cython."""

from __future__ import annotations

import ctypes
import importlib
import re
from functools import cache
from typing import Any

C_NAMES = {
    "power": "pow",
    **{f"arc{name}": f"a{name}" for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]},
    **{
        name: name
        for name in [
            "exp",
            "log",
            "log1p",
            "expm1",
            "sin",
            "cos",
            "tan",
            "sinh",
            "cosh",
            "tanh",
            "hypot",
            "cbrt",
            "fmod",
            "erf",
            "erfc",
        ]
    },
}
_MODULES = {
    "special": "scipy.special.cython_special",
    "blas": "scipy.linalg.cython_blas",
    "lapack": "scipy.linalg.cython_lapack",
}
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def address(symbol: str) -> int | None:
    """Of "blas.dgemm", say, or of "special.gammainc.2", which takes two floats. None if there is none."""
    library, name, *count = symbol.split(".") if "." in symbol else (symbol, "")
    if library not in _MODULES:
        return None
    exported: dict[str, Any] = importlib.import_module(_MODULES[library]).__pyx_capi__
    # A function of several types is exported once for each, under a numbered name.
    pattern = re.compile(rf"(__pyx_fuse_[\d_]+)?{name}")
    wanted = f"double ({'double, ' * int(count[0])}int " if count else ""
    for key, capsule in exported.items():
        if pattern.fullmatch(key) and _name_of(capsule).decode().startswith(wanted):
            return int(_pointer_of(capsule, _name_of(capsule)))
    return None
