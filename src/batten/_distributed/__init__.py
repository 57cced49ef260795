"""Fits over the partitions of Dask collections. Only `batten.dask` imports this."""
