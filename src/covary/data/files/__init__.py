"""The one reader and the one writer of tables.

Most modules need Polars, which is slow to import, so those that use them import them late.
"""
