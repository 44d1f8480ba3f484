"""The Kalman steps, and their loops for a linear model.

``steps`` has the one predict, update and backward step, with ``flat`` and ``exact`` for flat priors
and exact readings. ``series`` and ``gradient`` take them through time. All of that is plain Python
over the operations in ``rows``, and small jobs run it as it is. ``compiled`` hands the same source
to Numba, with ``vector_rows`` in place of ``rows``.
"""
