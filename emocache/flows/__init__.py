"""Prefect flows and the Dask cluster. Nothing else imports either library."""
