"""Datasets from Python objects: the example, and what ``explore`` is given in a notebook."""

import atexit
import os
import tempfile
from pathlib import Path
from typing import Any

from covary.distributions.gaussian import Gaussian
from covary.explorer.code import literal
from covary.explorer.dataset import Dataset
from covary.models.fitting import fit
from covary.models.groups import Group
from covary.models.model import Model

_MEAN, _SD = {"height": 170, "weight": 70, "waist": 84, "arm_span": 172}, [9, 12, 10, 10]
_CORR = [[1, 0.6, 0.2, 0.9], [0.6, 1, 0.8, 0.5], [0.2, 0.8, 1, 0.2], [0.9, 0.5, 0.2, 1]]


def example_dataset() -> Dataset:
    people = Gaussian(_MEAN, sd=_SD, corr=_CORR)
    table: Any = dict(zip(people.names, people.sample(500, rng=0).T, strict=True))
    setup = [
        f"mean = {literal(_MEAN)}",
        f"corr = {literal(_CORR)}",
        f"people = cv.Gaussian(mean, sd={_SD}, corr=corr)",
        "model = cv.fit(dict(zip(people.names, people.sample(500, rng=0).T)))",
    ]
    return Dataset("Simulated people", [Group(None, fit(table), table)], lambda _: setup)


def dataset_of(model: Model | None, table: Any) -> Dataset:
    """A model over a table, which is fitted if there is no model."""
    group = Group(None, model or fit(table), table)
    is_path = isinstance(table, str | os.PathLike)
    if is_path and model is None:
        setup = [f"model = cv.fit({literal(os.path.abspath(table))})"]
    else:  # the code cannot know the name of the caller's variable
        setup = [
            "# A copy that lasts as long as this kernel. To keep this code, put your own fit here.",
            f"model = cv.load({literal(_temporary_copy(group.model))})",
        ]
    title = Path(table).name if is_path else "Your model" if table is None else "Your table"
    return Dataset(title, [group], lambda _: setup, notes=group.model.notes)


def _temporary_copy(model: Model) -> str:
    descriptor, path = tempfile.mkstemp(".json", "covary-")
    os.close(descriptor)
    atexit.register(Path(path).unlink, missing_ok=True)
    model.save(path)
    return path
