"""The hand-written derivatives of the tracker's models, against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covary import Tracker
from covary.kernels.tracker import components, noise, vehicle
from covary.kernels.tracker.memory import FRAME
from covary.tracking import (
    ConstantVelocity,
    Gps,
    Imu,
    Learned,
    Pose,
    RangeBearing,
    RawImu,
    Sensor,
    SpeedCourse,
    State,
    Vehicle,
)

RAW = RawImu(up=(0, 0, 1), forward=(1, 0, 0))
MODELS = {
    "kinematic": (ConstantVelocity(), {}),
    "blind": (Vehicle(), {}),
    "planar": (Vehicle(), {"imu": Imu()}),
    "planar, wheels": (Vehicle(), {"imu": Imu(), "wheels": Sensor("speed")}),
    "raw": (Vehicle(), {"imu": RAW}),
    "raw, wheels": (Vehicle(), {"imu": RAW, "wheels": Sensor("speed")}),
}


@pytest.fixture(params=MODELS)
def engine(request):
    """A filter that has read each sensor, and is then put somewhere at random and made sure."""
    rng, (motion, own) = np.random.default_rng(0), MODELS[request.param]
    sensors = own | {"gps": Gps(), "doppler": SpeedCourse(), "lidar": Pose(turn=1)}
    sensors |= {"radar": RangeBearing(at=(9, 5)), "meter": Sensor("x", bias=State(1, 2, time=3))}
    tracker = Tracker(motion, compiled=False, gate=False, **sensors)
    for t in (0, 0.1):
        for name, sensor in sensors.items():
            tracker.update(t, name, rng.uniform(0.3, 1, len(sensor.columns)))
    engine = tracker._online.engine
    engine.memory.mean[0, : engine.size] = rng.normal(size=engine.size)
    engine.memory.sources[:] *= 1e-6
    return engine


def differences(engine, function):
    """The slopes of ``function(memory)`` by each state."""
    start, rows = engine.snapshot(), []
    for state in range(engine.size):
        ends = []
        for step in (1e-6, -1e-6):
            engine.memory.mean[0, state] += step
            ends.append(np.array(function(engine.memory)))
            engine.restore(start)
        rows.append((ends[0] - ends[1]) / 2e-6)
    return np.array(rows)


def test_the_transition_is_the_slope_of_the_step(engine, monkeypatch):
    # These set the noise and a frame's anchor, which follow the estimate and not the state.
    monkeypatch.setattr(vehicle, "WALKING", 1e-9)
    monkeypatch.setattr(vehicle, "CRUISING", 1e9)
    monkeypatch.setattr(components, "_travel", lambda *_: 3 + 4j)

    def step(memory):
        components.move(memory, 0.2)
        return memory.moved[0, : engine.size]

    slopes = differences(engine, step)
    step(engine.memory)
    assert_allclose(engine.memory.transition[:, : engine.size], slopes, atol=1e-7)


def test_the_observation_is_the_slope_of_the_reading(engine):
    memory = engine.memory
    (frame,) = (each for each in memory.components if each.kind == FRAME)
    travel = components._travel(memory, frame)  # a pose is linearised where it is expected
    x, y = memory.channels[frame.channel :][:2]
    x.value, y.value = frame.x + travel.real, frame.y + travel.imag
    for name, sensor in zip(engine.setup.sensors, memory.sensors, strict=True):

        def read(memory, sensor=sensor):
            components.sense(memory, sensor, np.nan)
            return -memory.residual[0, : sensor.count]

        if name != "imu":
            slopes = differences(engine, read)
            read(memory)
            assert_allclose(memory.observation[:, : sensor.count], slopes, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("engine", ["planar", "raw", "raw, wheels"], indirect=True)
def test_the_slope_of_the_sideways_speed(engine):
    def read(memory):
        memory.components[0].since = 1
        assert components.constrain(memory)
        return -memory.residual[0, 1]

    slopes = differences(engine, read)
    read(engine.memory)
    assert_allclose(engine.memory.observation[:, 1], slopes, atol=1e-7)


def test_the_slopes_by_the_log_variances(monkeypatch):
    monkeypatch.setattr(noise, "learn", lambda *_: None)

    def run(log_variances):
        process, reading = (Learned(np.exp(each / 2)) for each in log_variances)
        motion, meter = ConstantVelocity("x", noise=process), Sensor("x", sd=reading)
        tracker = Tracker(motion, meter=meter, compiled=False, gate=False)
        for t, x in enumerate([0.3, 1.1, 1.7, 3.4, 3.9]):
            tracker.update(t, "meter", x)
        return np.vstack(
            [tracker.estimate().cov, tracker.estimate().mean]
        ), tracker._online.engine.memory

    slopes = [(run(1e-6 * unit)[0] - run(-1e-6 * unit)[0]) / 2e-6 for unit in np.eye(2)]
    assert_allclose(run([0, 0])[1].slopes[:, [0, 1, 8, 9]], np.hstack(slopes), atol=1e-7)
