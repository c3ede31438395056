"""A detector and a file go in, and a sheet of attribution maps comes out."""

from lightning_fas.reporting.explain.explanation import NoFaceError, explain

__all__ = ["NoFaceError", "explain"]
