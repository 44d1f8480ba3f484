"""Tables in and out: matrices, frames, files and Dask collections, as blocks of rows."""
