"""The tracker's loop over events, on the Kalman steps.

``loop`` takes each event through ``samples``, ``components``, ``mixture`` and ``noise``, which all
work in one ``memory``. Only ``components`` knows the models, with ``vehicle``. Like the steps they
are plain Python, and ``compiled`` hands them to Numba.
"""
