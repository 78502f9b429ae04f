"""One recording on many machines, through Dask. They share its files and the output's folder."""
