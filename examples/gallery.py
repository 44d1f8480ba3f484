"""Draws every figure of docs/pictures.md: ``python examples/gallery.py [FOLDER] [NAME ...]``."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib import pyplot
from PIL import Image

import covary as cv
from covary.tracking import Gps, Imu, Vehicle, simulate_drive

EXAMPLES = Path(__file__).parent
PENGUINS = pl.read_csv(EXAMPLES / "penguins.csv")
MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
BODY = cv.Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6)
WEATHER = cv.JointTable(
    [[0.05, 0.10, 0.30], [0.10, 0.15, 0.10], [0.15, 0.04, 0.01]],
    {"weather": ["sunny", "cloudy", "rainy"], "mood": ["grumpy", "neutral", "happy"]},
)


def centered(sd, corr=0.0):
    return cv.Gaussian({"x": 0, "y": 0}, sd=sd, corr=corr)


def surfaces():
    shapes = {"unit": centered(1), "stretched": centered([1.6, 0.8]), "tilted": centered(1.2, 0.8)}
    return cv.plot.surface_and_contours(shapes)


def mixture():
    calm = cv.Gaussian({"market": 0.4, "fund": 0.5}, sd=[1, 1.2], corr=0.3)
    crisis = cv.Gaussian({"market": -2.5, "fund": -3}, sd=[1.5, 2], corr=0.85)
    returns = cv.Mixture([calm, crisis], [0.7, 0.3])
    left, right = pyplot.figure(figsize=(10, 4.4), layout="constrained").subplots(1, 2)
    cv.plot.marginals(returns, ax=left)
    fallen = returns.given(market=cv.below(-1))
    return cv.plot.curves({"any day": returns["fund"], "market < -1": fallen["fund"]}, ax=right)


def pairs():
    return cv.plot.pairs(cv.fit(PENGUINS), PENGUINS, ["species", *MEASURES])


def mean_region():
    rows = PENGUINS.filter(species="Chinstrap")
    return cv.plot.mean_region(cv.fit(rows, MEASURES[:2]), rows)


def process():
    x = np.array([-4, -3.3, -2.9, -1.6, -1, 1.9, 2.4, 3.6])
    gp = cv.GaussianProcess(lambda a, b: np.exp(-((a - b.T) ** 2) / 2), noise_sd=0.1)
    return cv.plot.process(gp.given(x, np.sin(x) + x / 6), draws=3)


def track(ax=None):
    drive = simulate_drive(100, rng=1, imu_rate=5, start_speed=9, outages=[(52, 68)], spikes=0.06)
    tracker = cv.Tracker(Vehicle(), gps=Gps(sd=2), imu=Imu(), compiled=False)
    log = {name: drive.log[name] for name in ("gps", "imu")}
    return cv.plot.track(tracker.filter(log), ax=ax)


def hero():
    """Three questions that are one operation, without their axes."""
    figure = pyplot.figure(figsize=(12.4, 4.1))
    places = (-0.035, -0.17, 0.4, 1.24), (0.35, 0.1, 0.29, 0.76), (0.67, 0.1, 0.32, 0.76)
    left, middle, right = map(figure.add_axes, places)
    prior = cv.Gaussian({"x": -0.6, "y": 0}, sd=[3, 2], corr=0.8)
    gps = cv.Gaussian({"x": 1.2, "y": -0.2}, sd=[1.9, 2.2], corr=-0.7)
    cv.plot.cut(BODY, height=164, ax=left).texts[0].remove()
    cv.plot.ellipse({"prior": prior, "gps": gps, "fused": prior.fuse(gps)}, ax=middle)
    middle.plot(*prior.fuse(gps).sample(300, rng=0).T, ".", color="#009E73", ms=3, alpha=0.6)
    middle.set(xlim=(-8.2, 7.4), ylim=(-5.9, 5.6))
    track(right).get_legend().remove()
    for ax in figure.axes:
        ax.set_axis_off()
        ax.set_facecolor("none")
    captions = {
        0.17: ("g.given(height=164)", "say what you know"),
        0.5: ("prior.fuse(gps)", "combine noisy readings"),
        0.83: ("tracker.filter(log)", "follow a car through spikes and an outage"),
    }
    for x, (call, caption) in captions.items():
        figure.text(x, 0.92, call, ha="center", family="monospace", size=14, weight="bold")
        figure.text(x, 0.03, caption, ha="center", size=11, color="0.35")
    return figure


FIGURES = {
    "curves": lambda: cv.plot.curves(cv.Gaussian([[0], [0], [-2]], sd=[[1], [2], [0.6]])),
    "surfaces": surfaces,
    "samples": lambda: cv.plot.samples(BODY),
    "marginals": lambda: cv.plot.marginals(centered(1, 0.8)),
    "slices": lambda: cv.plot.slices(BODY, height=[155, 190], weight=95),
    "moving-slice": lambda: cv.plot.animate_slices(BODY, "height", frames=28),
    "moving-cut": lambda: cv.plot.animate_cut(BODY, "height", frames=20),
    "product": lambda: cv.plot.product(centered(1, 0.7), centered(1, -0.5)),
    "mixture": mixture,
    "heatmap": lambda: cv.plot.heatmap(WEATHER),
    "change": lambda: cv.plot.change_of_variables(cv.Transformed(cv.Gaussian(0, sd=0.5), "exp")),
    "pairs": pairs,
    "mean-region": mean_region,
    "qq": lambda: cv.plot.qq(cv.fit(PENGUINS, MEASURES).check(PENGUINS)),
    "process": process,
    "track": track,
    "hero": hero,
}


def draw(folder, name):
    if name.startswith("moving"):
        cv.plot.save(FIGURES[name](), path := folder / f"{name}.gif", dpi=85)
    else:
        cv.plot.save(FIGURES[name](), path := folder / f"{name}.png", dpi=130)
        Image.open(path).convert("RGB").quantize(dither=Image.Dither.NONE).save(path, optimize=True)
    pyplot.close("all")
    return path


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else EXAMPLES.parent / "docs" / "images"
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or FIGURES:
        print(draw(folder, name))
