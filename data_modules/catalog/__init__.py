"""What a dataset holds. A folder or a name goes in, and labelled records in splits come out."""

from data_modules.catalog.lookup import Catalog

__all__ = ["Catalog"]
