"""The tracker's loops, compiled."""

import covary.kernels.kalman.compiled  # noqa: F401  (it lets kernels call the Kalman steps)
from covary.kernels.simd.compiler import kernel, share, share_all, step
from covary.kernels.simd.records import share_packed
from covary.kernels.tracker import components, loop, memory, mixture, noise, samples, vehicle

share_packed(memory.unpack, memory.Memory, memory.RECORDS)
share(memory.slot, memory.unpack_slot, inline=True)
for _takes_rows_of_the_tape in (loop._advance, loop._predict, loop._update):
    step(_takes_rows_of_the_tape)
share_all(memory, samples, vehicle, components, noise, mixture, loop, inline={"pair", "set_pair"})

forward = kernel(loop.forward, allocates=False)
backward = kernel(loop.backward, allocates=False)
