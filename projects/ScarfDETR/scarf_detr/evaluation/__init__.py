"""The modality-incomplete benchmark (Sec. 4.2)."""

from .benchmark import RESULT_FILE, Benchmark, Scores
from .evaluator import ModalityEvaluator
from .result_files import read_results
from .table import format_scores

__all__ = [
    "RESULT_FILE",
    "Benchmark",
    "ModalityEvaluator",
    "Scores",
    "format_scores",
    "read_results",
]
