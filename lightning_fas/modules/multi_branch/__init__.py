"""Li and Sun (2024): frequency views and generated depth, with SMCL and two-stage fusion."""

from lightning_fas.modules.multi_branch.module import MultiBranch

__all__ = ["MultiBranch"]
