"""What makes a split good, and what a leaf predicts."""

from fastforest.engine.criteria.absolute import AbsoluteError
from fastforest.engine.criteria.channels import Classes, Outputs
from fastforest.engine.criteria.choice import Target, new_criterion
from fastforest.engine.criteria.moments import SquaredError

__all__ = ["AbsoluteError", "Classes", "Outputs", "SquaredError", "Target", "new_criterion"]
