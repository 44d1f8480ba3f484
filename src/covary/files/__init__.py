"""The one reader and the one writer of tables.

Only ``atomic`` and ``options`` are cheap to import: the other modules need Polars.
"""
