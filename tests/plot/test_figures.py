"""Each figure is checked by the points that it drew."""

import re
import runpy
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from PIL import Image
from scipy import stats

import covary as cv
from covary import plot
from covary.tracking import ConstantVelocity, Sensor

BODY = cv.Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6)
R95 = np.sqrt(stats.chi2.ppf(0.95, 2))
AWKWARD = ["$a_1$ and $\\broken{$", "_<b>x</b>"]
PLANE = [plot.ellipse, plot.contours, plot.samples, plot.marginals, plot.slices, plot.surface]


def half_widths(patch):
    return np.ptp(patch.get_xy(), axis=0) / 2


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def texts_in_svg(drawn, path):
    with pyplot.rc_context({"svg.fonttype": "none"}):
        plot.save(drawn, path)
    return {node.text for node in ElementTree.parse(path).findall(".//{*}text")}


def test_matplotlib_is_imported_only_to_draw():
    script = "import sys, covary; covary.plot.ellipse; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("draw", PLANE[:-1])
def test_a_figure_draws_on_the_axes_given(draw):
    ax = pyplot.subplot()
    assert draw(BODY, ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("weight", "height")
    assert_allclose(ax.get_ylim(), [128, 212])
    assert len(pyplot.get_fignums()) == 1


@pytest.mark.parametrize("draw", PLANE)
@pytest.mark.parametrize("cov", [[[1, 2], [2, 4]], [[1, 0], [0, 0]], [[0, 0], [0, 0]]])
def test_a_singular_gaussian_leaves_a_mark(draw, cov):
    figure = draw(cv.Gaussian([1e3, 0], cov=cov), ax=pyplot.figure(dpi=30).add_subplot()).figure
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba(), int)
    assert (abs(pixels[..., 2] - pixels[..., 0]) > 40).any()


def test_ellipses_align_by_name_and_have_labels():
    ax = plot.ellipse({"_one": BODY, "two": BODY[["height", "weight"]]})
    for patch in ax.patches:
        assert_allclose(half_widths(patch), R95 * np.array([12, 10]), rtol=1e-3)
    assert [label.strip() for label in legend(ax)] == ["_one", "two"]


def test_curves_of_gaussians_batches_and_transformed():
    logged = cv.Transformed(cv.Gaussian(0, sd=0.5), "exp")
    ax = plot.curves(cv.Gaussian([[0], [1]], sd=[[1], [2]]), logged)
    for line, law in zip(
        ax.lines, [stats.norm(), stats.norm(1, 2), stats.lognorm(0.5)], strict=True
    ):
        assert_allclose(line.get_ydata(), law.pdf(line.get_xdata()))
    assert legend(ax) == ["mean 0, sd 1", "mean 1, sd 2", "median 1"]


def test_sides_hold_the_marginals_and_the_conditionals():
    top, right = plot.marginals(BODY).child_axes
    x, height = top.patches[0].get_xy().T
    assert_allclose(height, np.exp(-(((x - 70) / 12) ** 2) / 2))
    assert right.patches[0].get_xy()[:, 1].mean() == pytest.approx(170)
    (top,) = plot.slices(BODY, height=190).child_axes
    x, height = top.patches[0].get_xy().T
    assert_allclose(height, np.exp(-(((x - 84.4) / 9.6) ** 2) / 2))


def test_the_product_is_the_lessons():
    first, second = (cv.Gaussian([0, 0], sd=1, corr=corr) for corr in (0.7, -0.5))
    fused = plot.product(first, second).patches[-1]
    assert_allclose(half_widths(fused), R95 * np.sqrt(7 / 22), rtol=1e-3)


def test_surfaces_share_a_scale_and_divide_the_axes_given():
    left, right = pyplot.figure().subplots(1, 2)
    grid = plot.surface_and_contours(BODY, 2 * BODY, ax=right)
    assert [ax.name for ax in grid[:, 0]] == ["3d", "rectilinear"]
    assert left.figure is grid[0, 0].figure
    assert grid[0, 1].get_zlim()[1] == pytest.approx(1 / (2 * np.pi * 96))


@pytest.mark.parametrize("animate", [plot.animate_slices, plot.animate_cut])
@pytest.mark.parametrize("corr", [0.6, 1])
def test_an_animation_is_a_gif_that_moves(animate, corr, tmp_path):
    gaussian = cv.Gaussian([0, 0], sd=1, corr=corr)
    plot.save(animate(gaussian, 0, frames=2), tmp_path / "a.gif", dpi=20)
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 2  # equal frames would have been merged


def test_a_change_of_variables_divides_by_the_stretch():
    doubled = cv.Transformed(cv.Gaussian({"x": 0}, sd=1), cv.maps.affine(2, 0))
    peaks = [ax.lines[0].get_ydata().max() for ax in plot.change_of_variables(doubled)]
    assert_allclose(peaks, [0.3989, 0.1995], atol=1e-4)


def test_close_slices_have_labels_that_do_not_touch():
    ax = plot.slices(BODY, height=[180, 180.5, 181])
    assert legend(ax) == ["height = 180.0", "height = 180.5", "height = 181.0"]
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.get_legend().get_texts()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1]


def test_a_product_in_one_variable_is_three_curves():
    x, density = plot.product(cv.Gaussian(0, sd=1), cv.Gaussian(2, sd=1)).lines[2].get_data()
    assert_allclose(density, stats.norm.pdf(x, 1, np.sqrt(0.5)))


def test_a_batch_of_lognormals_is_a_curve_each():
    ax = plot.curves(cv.Transformed(cv.Gaussian([[0], [1]], sd=0.5), "exp"))
    assert legend(ax) == ["median 1", "median 2.718"]
    x, density = ax.lines[1].get_data()
    assert_allclose(density, stats.lognorm.pdf(x, 0.5, 0, np.e))


def test_a_list_is_drawn_as_its_members():
    widths = [half_widths(each)[0] for each in plot.ellipse([BODY, 2 * BODY]).patches]
    assert_allclose(widths, [12 * R95, 24 * R95], rtol=1e-3)


@pytest.mark.parametrize("on_disk", [False, True])
def test_histograms_count_rows_by_their_weights(on_disk, tmp_path):
    table = pl.DataFrame({"a": [0, 1, None, 2], "b": [1, 3, 2, 5], "count": [1, 2, 9, 5]})
    table.write_csv(path := tmp_path / "counts.csv")
    grid = plot.pairs(cv.fit(table, weights="count"), path if on_disk else table, weights="count")
    assert_allclose(grid[0, 0].patches[0].get_data().values[:3], [1 / 8, 2 / 8, 5 / 8])


def test_a_heat_map_shows_cells_margins_and_names_as_text(tmp_path):
    table = cv.JointTable([[0.4, 0.1], [0.2, 0.3]], {"a": AWKWARD, "$b$": [0, 1]})
    shown = texts_in_svg(plot.heatmap(table), tmp_path / "a.svg")
    assert {"0.40", "0.10", "0.50", "0.60", "$b$", *AWKWARD} <= shown


@pytest.fixture
def table():
    rows = np.random.default_rng(0).normal(size=(100, 2)) + 5
    rows[3, 0] = np.nan
    return pl.DataFrame(rows, AWKWARD)


def test_pairs_draws_the_rows_and_names_as_text(table, tmp_path):
    grid = plot.pairs(cv.fit(table), table[AWKWARD[::-1]])
    assert_allclose(grid[1, 0].lines[0].get_xydata(), table.to_numpy())
    assert set(AWKWARD) <= texts_in_svg(grid, tmp_path / "a.svg")


def test_pairs_colours_a_category_under_the_models_contour(penguins_csv):
    columns = ["sex", "bill_depth_mm", "flipper_length_mm"]
    grid = plot.pairs(cv.fit(penguins_csv), penguins_csv, columns)
    assert legend(grid[0, 1]) == ["female", "male", "95% contour"]
    assert [len(dots.get_xdata()) for dots in grid[1, 0].lines] == [11, 165, 168]
    (contour,) = (patch.get_path() for patch in grid[1, 0].patches)
    # The second point is inside one Gaussian's ellipse, but no bird is like it.
    assert contour.contains_points([[15, 215], [15, 190]]).tolist() == [True, False]


def test_pairs_puts_log_columns_on_log_axes(table):
    table = table.drop_nans()
    ax = plot.pairs(cv.fit(table, log=AWKWARD[:1]), table)[1, 0]
    logs, path = np.log(table[:, 0].to_numpy()), np.log(ax.patches[0].get_xy()[:, 0])
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "linear")
    assert path.max() == pytest.approx(logs.mean() + R95 * logs.std(ddof=1), rel=1e-3)


def test_a_wild_cell_is_counted_and_does_not_shrink_the_picture(table):
    model = cv.fit(table)
    table[0, AWKWARD[1]] = 99999
    grid = plot.pairs(model, table)
    assert grid[1, 0].get_ylim()[1] < 10
    assert legend(grid[0, 1]) == ["95% ellipse", "not drawn: 1 beyond 10 sds"]


def test_the_region_for_the_mean_is_hotellings(table):
    table = table.drop_nans()
    data, mean = map(half_widths, plot.mean_region(cv.fit(table), table).patches)
    assert_allclose(mean / data, np.sqrt(2 * 98 / 97 * stats.f.ppf(0.95, 2, 97) / 99) / R95)


def test_qq_draws_the_checks_quantiles(table):
    check = cv.fit(table).check(table)
    assert_allclose(plot.qq(check).lines[0].get_xydata().T, check.quantiles[:2])


def test_a_process_has_its_band():
    gp = cv.GaussianProcess(lambda a, b: np.exp(-((a - b.T) ** 2) / 2), noise_sd=1).given([0], [2])
    ax = plot.process(gp, [0, 50])
    assert_allclose(ax.lines[0].get_ydata(), [1, 0], atol=1e-12)
    band = ax.collections[0].get_paths()[0].vertices
    assert band[band[:, 0] == 0, 1].max() == pytest.approx(1 + 1.959964 * np.sqrt(0.5))


def test_a_track_marks_rejected_readings_and_magnifies_ellipses():
    t = np.arange(40.0)
    x, y = np.random.default_rng(0).normal(size=(2, 40)) + np.outer([10, 5], t)
    y[20], y[30] = y[20] + 60, 1e6
    tracker = cv.Tracker(ConstantVelocity(noise=0.1), gps=Sensor("x", "y", sd=1), compiled=False)
    track = tracker.filter({"gps": {"t": t, "x": x, "y": y}})
    plain, large = (plot.track(track, magnify=times) for times in (1, 10))
    assert_allclose(half_widths(plain.patches[0]), R95)
    assert_allclose(half_widths(large.patches[0]), 10 * R95)
    assert legend(large)[1:] == [
        "95% ellipse, magnified 10×",
        "gps",
        "rejected (1)",
        "rejected, further out (1)",
    ]
    assert_allclose(plain.lines[-2].get_xydata(), [[x[20], y[20]]])
    assert plain.get_ylim()[1] < 1000
    assert_allclose(plot.track(track, "x").lines[0].get_xydata()[0], [0, x[0]])


def test_a_state_space_track_skips_the_steps_that_are_undetermined():
    one = [[1.0]]
    model = cv.StateSpace(
        cv.Gaussian.flat(["level"]), transition=one, process_cov=one, observation=one, noise_cov=one
    )
    line = plot.track(model.filter([[np.nan], [3], [6]])).lines[0]
    assert_allclose(line.get_xydata(), [[1, 3], [2, 5]])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.contours(cv.Gaussian([0, 0, 0], sd=1)), "shows 2 variables, but there are 3"),
        (lambda: plot.contours(cv.Gaussian.flat(2)), "flat"),
        (lambda: plot.ellipse(cv.Gaussian(np.zeros((4, 2)), sd=1)), "not a batch"),
        (lambda: plot.ellipse(BODY, mass=95), "between 0 and 1"),
        (lambda: plot.slices(BODY, heigth=1), "Did you mean 'height'"),
        (lambda: plot.cut(BODY), "one value"),
        (lambda: plot.curves(), "nothing to draw"),
        (lambda: plot.pairs(np.eye(3)), "A model is needed"),
        (lambda: plot.animate_cut(BODY, frames=10**9), "from 2 to 1000"),
        (lambda: plot.track(BODY), "filter or smooth"),
    ],
)
def test_a_refusal_leaves_no_figure_open(draw, message):
    with pytest.raises(cv.CovaryError, match=message):
        draw()
    assert not pyplot.get_fignums()


def test_the_gallery_is_what_the_manual_shows(tmp_path):
    root = Path(__file__).parents[2]
    gallery = runpy.run_path(root / "examples" / "gallery.py")
    shown = re.findall(r"images/([\w-]+)\.", (root / "docs" / "pictures.md").read_text("utf-8"))
    assert {*shown, "hero"} == set(gallery["FIGURES"])
    assert gallery["draw"](tmp_path, "hero").stat().st_size < 100_000
