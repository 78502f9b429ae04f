"""One recording on many machines, through Dask. They share its files and the output's folder."""

from typing import Any

from sci_jax.errors import import_extra


def cluster_keys() -> Any:
    """New keys for a Dask cluster's `security`. With Dask's own, some builds of Python drop healthy connections."""
    return import_extra("sci_jax.outputs.cluster.keys", "cluster").SurvivesHangUps.temporary()
