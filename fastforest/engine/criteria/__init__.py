"""What makes a split good, and what a leaf predicts."""

from fastforest.engine.criteria.absolute import ABSOLUTE_ERROR
from fastforest.engine.criteria.causal import CAUSAL
from fastforest.engine.criteria.channels import ENTROPY, GINI, POISSON, SQUARED_ERROR
from fastforest.engine.criteria.description import Criterion, Target
from fastforest.engine.criteria.log_rank import LOG_RANK
from fastforest.engine.criteria.spread import MEAN_AND_SPREAD

__all__ = ["CRITERIA", "Criterion", "Target"]

CRITERIA: dict[str, Criterion] = {
    name: criterion
    for criterion in (
        GINI,
        ENTROPY,
        SQUARED_ERROR,
        ABSOLUTE_ERROR,
        POISSON,
        MEAN_AND_SPREAD,
        LOG_RANK,
        CAUSAL,
    )
    for name in (criterion.name, *criterion.synonyms)
}
"""Every criterion, by its name and by each synonym."""
