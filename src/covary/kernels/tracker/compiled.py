"""The tracker's loops, compiled."""

import covary.kernels.kalman.compiled  # noqa: F401  (it lets kernels call the Kalman steps)
from covary.kernels.simd.compiler import kernel, share, share_all
from covary.kernels.simd.records import share_packed
from covary.kernels.tracker import components, loop, memory, mixture, noise, samples, vehicle

share_packed(memory.unpack, memory.Memory, memory.RECORDS, single="clock")
share(memory.slot, memory.unpack_slot, inline=True)
share_all(memory, samples, vehicle, components, noise, mixture, loop, inline={"pair", "set_pair"})

forward = kernel(loop.forward, allocates=False)
backward = kernel(loop.backward, allocates=False)
