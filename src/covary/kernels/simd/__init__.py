"""Every use of Numba's and LLVM's internals. Code outside this package is ordinary Numba.

``compiler`` has the decorators, ``linking`` joins a kernel's steps, and ``cache`` keeps the result.
``vectors`` adds a type that lives in vector registers. ``matrices`` and ``records`` make arrays
cheap to slice and to pass, without which the Kalman filter is 6 to 10 times slower.
"""
