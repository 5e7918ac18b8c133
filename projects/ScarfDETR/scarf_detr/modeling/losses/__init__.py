from .criterion import (
    AlignCriterion,
    Criterion,
    DenseCriterion,
    MatchabilityCriterion,
    QualityCriterion,
    mean_over_ranks,
    name_losses,
    normaliser,
)
from .matcher import Matches, match

__all__ = [
    "AlignCriterion",
    "Criterion",
    "DenseCriterion",
    "MatchabilityCriterion",
    "Matches",
    "QualityCriterion",
    "match",
    "mean_over_ranks",
    "name_losses",
    "normaliser",
]
