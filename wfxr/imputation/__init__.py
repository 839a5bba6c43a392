"""Fill the gaps in monthly records of fire counts and burnt area."""

from wfxr.imputation.challenge import score, submission, write_submission
from wfxr.imputation.fit import train
from wfxr.imputation.imputer import Imputer
from wfxr.imputation.monthly import simulate_records
from wfxr.imputation.record import hide_values

__all__ = [
    "Imputer",
    "hide_values",
    "score",
    "simulate_records",
    "submission",
    "train",
    "write_submission",
]
