"""The tracker's loops, compiled."""

import covary.kernels.kalman.compiled  # noqa: F401  (it lets kernels call the Kalman steps)
from covary.kernels.simd.compiler import kernel
from covary.kernels.simd.matrices import share, share_all
from covary.kernels.simd.records import share_packed
from covary.kernels.tracker import gate, loop, memory, motion, noise, sensing

share_packed(memory.unpack, memory.Memory, memory.RECORDS)
share(loop._predict, arrays=True)  # it takes a row of the tape
share_all(memory, motion, noise, sensing, gate, loop)

forward = kernel(loop.forward, allocates=False)
backward = kernel(loop.backward, allocates=False)
