"""Everything that a tracker knows, laid out in one array.

The array has a slot for each hypothesis about which readings were bad, the likeliest first. One
array is quick to hand to a kernel, and a copy of the slots in use is a snapshot to go back to.
"""

from ctypes import Structure, c_double, c_int64, sizeof
from typing import Any, NamedTuple

import numpy as np

from covary.kernels.kalman.rows import length, length_along
from covary.kernels.kalman.steps import blank, padded, work_shape

HYPOTHESES = 8  # followed at once; one more slot is for scratch

# How the states of a component move. With SUPPLIED, the caller has filled in `own_step`.
KINEMATIC, WHEELED, INERTIAL, SUPPLIED, MARKOV, RECEIVER, FRAME = range(7)
# What a channel of a sensor reads. With LINEARIZED, the caller has filled in `own_reading`.
STATE, ANGLE, RANGE, BEARING, HEADING, LINEARIZED, INPUT, FIX, VELOCITY, POSE = range(10)
# What became of a reading.
USED, REJECTED, REPEATED, EMPTY, IMPOSSIBLE, PENDING = range(6)
# How a hypothesis explains a reading.
EXPLANATIONS = SOUND, SPIKE, NOISIER, JUMP, LOST = 0, 1, 2, 3, 4
# The columns of an event. SD is the noise that the user states for it, and ACCURACY what its device
# claims. CHOICE is how each hypothesis came by it; where none are weighed, it is given. ROW is
# where on the tape the estimate goes.
TIME, SENSOR, SD, ACCURACY, VERDICT, CHOICE, ROW, VALUES = range(8)
# In place of a sensor: let time pass, or also bring the estimate to that very moment.
TICK, STOP = -1, -2


def _record(floats: str, integers: str) -> Any:
    """A C structure, since plain Python reads and writes one far faster than a record of NumPy."""
    fields: list[Any] = [(name, c_double) for name in floats.split()]
    fields += [(name, c_int64) for name in integers.split()]
    return type("Record", (Structure,), {"_fields_": fields})


CLOCK = _record(
    "time "  # of the belief
    "step "  # the longest, in seconds; infinite if a step of any length is exact
    "sampled "  # the time of the last input
    "weight",  # the log of this hypothesis's probability over the leader's
    "alive parent explanation "  # the slots in use; where this one came from, and how
    "gated learned "  # whether hypotheses are weighed, and how many noise levels are learned
    "belief "  # the length of the first fields, which are all that a prediction needs
    "due "  # whether a component needs a step before the next reading, though no time has passed
    "flat lost planned "  # flat sources: now, dropped by the last step, and after the update
    "row",  # of the tape
)
COMPONENTS = _record(
    "rate centre "  # a Gauss-Markov state decays at this rate to this value
    "level "  # a receiver's error in metres, at the last step
    "x y "  # the pose at a frame's anchor, or the heading that a vehicle last read
    "ax ay yaw_rate raw "  # of a vehicle over the last step, and whether a raw IMU drove it
    "across "  # the variance of its heading vector, sideways, before an update
    "since",  # seconds since a vehicle was last constrained
    "placed "  # whether a frame's turn has ever been known
    "kind first count "  # its states
    "axes inputs "  # how many a kinematic motion has, and a vehicle
    "channel",  # its first input, or its sensor's first channel
)
SENSORS = _record(
    "time accepted changed_at period "  # of the last row, reading and change; between changes
    "opened pooled "  # since when samples have been averaged, and how many
    "spiked "  # when the present run of spikes began, or NaN
    "inflation "  # of a stated variance that the readings have disproved
    "lag1_correlation "  # the recent mean product of successive standardised innovations
    "squares products",  # sums of standardised innovations, each times itself or the one before
    "first count changed "  # its channels, and whether their values differ from the last
    "terms used rejected repeated recovered",
)
CHANNELS = _record(
    "most "  # a sample beyond this is rejected
    "pool "  # seconds over which samples are averaged, if the sensor reads nothing else
    "last value time "  # the last sample; the value to use, and its time
    "total spread "  # an input and its noise, integrated since the belief's time; or a pool's sums
    "change interval scatter "  # from sample to sample; for a pool, `change` is its last mean
    "curved "  # when the samples were last off a straight line
    "lead "  # whether an input's samples are of a smooth rate, and not each a step
    "wander "  # if not zero, the variance per second of what an input's true rate adds up to
    "level usual "  # the size of a receiver's error: now, and when nothing says
    "weight variance blur "  # of the noise: its factor, itself, and what linearising adds
    "missed missed_sd "  # the last innovation, and the sd of the first in a run of spikes
    "white "  # the last one that was used, standardised
    "x y",  # a station
    "kind state partner vx vy bias lag "  # what it reads, and from which states
    "component noise samples "
    "stated whole",  # whether the user gave a receiver's level: for all fixes, and for this one
)
# The learned noises come first. `trend` sums their recent scores, and `spread` is its variance.
NOISES = _record("variance least most trend spread slope bend reach step", "")
# `cause` lists a component's noises down its states. `share` of a row of `process_factor` comes
# from `noise`. `widest` is a state's prior sd.
STATES = _record("share widest", "noise cause")
RECORDS = {
    "clock": CLOCK,
    "components": COMPONENTS,
    "sensors": SENSORS,
    "channels": CHANNELS,
    "noises": NOISES,
    "states": STATES,
}


class Memory(NamedTuple):
    """Views of one slot."""

    clock: Any
    components: list[Any]  # the motion's come first
    sensors: list[Any]
    channels: list[Any]
    noises: list[Any]
    states: list[Any]
    mean: np.ndarray
    sources: np.ndarray
    slopes: np.ndarray  # of the covariance and then the mean: a block for each log variance
    log_variance_cov: np.ndarray  # of the learned noises
    moved: np.ndarray  # a step: the new mean, its Jacobian and the sources of its noise
    transition: np.ndarray
    process_factor: np.ndarray
    own_step: np.ndarray  # those three, stacked, of the user's motion
    own_reading: np.ndarray  # the slopes of the user's sensor, and then its residuals
    observation: np.ndarray  # a reading: its slopes, noise, residuals and their spread
    noise: np.ndarray
    residual: np.ndarray
    sd: np.ndarray
    scores: np.ndarray  # the log density of that reading under each explanation
    work: np.ndarray  # this and the rest are scratch
    spare: np.ndarray
    spare_slopes: np.ndarray
    read_slopes: np.ndarray
    turned_slopes: np.ndarray


END = len(Memory._fields)  # the row of the layout that says where the next slot starts


def allocate(
    records: dict[str, int], widest: int, learned: int, smoothing: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The start, height and width of each field of a slot, and zeros to hold all the slots."""
    size, readings = records["states"], padded(widest)
    narrow = padded(size)
    wide = narrow * (1 + smoothing)
    shapes = {name: (records.get(name, 1), sizeof(kind) // 8) for name, kind in RECORDS.items()}
    shapes |= {
        "mean": (1, wide),
        "sources": (2 * size, wide),
        "slopes": (size + 1, learned * narrow),
        "log_variance_cov": (learned, learned),
        "moved": (1, narrow),
        "transition": (size, narrow),
        "process_factor": (size, narrow),
        "own_step": (2 * size + 1, narrow),
        "own_reading": (size + 1, readings),
        "observation": (size, readings),
        "noise": (widest, readings),
        "residual": (1, readings),
        "sd": (1, readings),
        "scores": (1, len(EXPLANATIONS)),
        "work": work_shape(size, wide, widest),
        "spare": (size + 3, narrow),
        "spare_slopes": (size + 1, learned * narrow),
        "read_slopes": (2 * learned, readings),
        "turned_slopes": (size + 1, learned),
    }
    starts = np.cumsum([0, *(padded(height * width) for height, width in shapes.values())])
    layout = np.column_stack([starts, [*shapes.values(), (0, 0)]])
    return layout, blank(HYPOTHESES + 1, starts[-1]).ravel()


def unpack(layout: np.ndarray, array: np.ndarray) -> Memory:
    views: dict[str, Any] = {}
    for name, (start, height, width) in zip(Memory._fields, layout.tolist(), strict=False):
        rows = array[start : start + height * width].reshape(height, width)
        views[name] = list(map(RECORDS[name].from_buffer, rows)) if name in RECORDS else rows
    return Memory(**views | {"clock": views["clock"][0]})


def slot(slots: Any, array: np.ndarray, index: int) -> Memory:
    """Python keeps a list of the slots' views. A kernel is given the layout in its place."""
    return slots[index]  # type: ignore[no-any-return]


def unpack_slot(layout: np.ndarray, array: np.ndarray, index: int) -> Memory:
    return unpack(layout, array[index * layout[END, 0] :])


def held(memory: Memory) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Copies of the mean, the sources and the count of flat ones, each as a stack of one."""
    size = len(memory.states)
    sources = memory.sources[None, :size, :size]
    return memory.mean[:, :size].copy(), sources.copy(), np.array([memory.clock.flat])


def pair(rows: np.ndarray, row: int, column: int) -> complex:
    """Two adjacent entries, as a vector in the plane."""
    return complex(rows[row, column], rows[row, column + 1])


def set_pair(rows: np.ndarray, row: int, column: int, vector: complex) -> None:
    rows[row, column], rows[row, column + 1] = vector.real, vector.imag


def dot(first: complex, second: complex) -> float:
    return first.real * second.real + first.imag * second.imag


def direction(vector: complex) -> complex:
    """The unit vector along this one, or any if it is zero."""
    length = abs(vector)
    return vector * (1 / length) if length > 0 else 1 + 0j


def variance(memory: Memory, state: int) -> float:
    """Leaving out the flat part."""
    return length(memory.sources[memory.clock.flat : len(memory.states)], state) ** 2


def variance_along(memory: Memory, first: int, second: int, weights: complex) -> float:
    """The variance of a weighted sum of two states, leaving out the flat part."""
    normal = memory.sources[memory.clock.flat : len(memory.states)]
    return length_along(normal, first, second, weights) ** 2


def caused(memory: Memory, row: int, cause: int, weight: float, rest: float) -> float:
    """``weight`` times the variance listed at ``cause``, plus the ``rest``.

    Notes the share of that cause in this row of ``process_factor``, for learning.
    """
    noise = memory.states[cause].cause
    own: float = weight * memory.noises[noise].variance
    memory.states[row].noise = noise
    memory.states[row].share = share(own, rest)
    return own + rest


def share(own: float, rest: float) -> float:
    return own / (own + rest) if own > 0 else 0.0
