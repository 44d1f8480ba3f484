"""The explorer: four interactive views, in a browser or in a notebook.

``state.step`` maps a state and an event to the next state and its scene. The server and the
widget only carry events and scenes, and the modules in ``static`` only draw.
"""

from typing import TYPE_CHECKING, Any

from covary.errors import CovaryError

if TYPE_CHECKING:
    from covary.explorer.widget import Explorer


def explore(subject: Any = None, table: Any = None) -> "Explorer":
    """The explorer as a notebook widget, opened on ``subject``.

    That is a table to fit, a model (with its ``table``, to see the rows), or a Gaussian or a
    JointTable of two variables. Outside a notebook, use the command ``covary explore``.

    >>> import covary as cv
    >>> widget = cv.explore(cv.Gaussian({"weight": 70, "height": 170}, sd=[12, 10], corr=0.6))
    """
    from importlib.util import find_spec

    if not find_spec("anywidget"):
        raise CovaryError(
            "In a notebook the explorer needs anywidget: pip install anywidget. "
            "The command 'covary explore' needs nothing more."
        )
    from covary.explorer.state import opened_on
    from covary.explorer.widget import Explorer

    return Explorer(opened_on(subject, table))
