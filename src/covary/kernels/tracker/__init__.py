"""The tracker's loop over events, on the Kalman steps.

``loop`` takes each event through ``motion``, ``sensing``, ``gate`` and ``noise``, which all work in
one ``memory``. Like the steps they are plain Python, and ``compiled`` hands them to Numba.
"""
