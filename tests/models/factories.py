"""Models to register, as an operator would: good ones, and ones that misbehave."""

import os
import sys
import time
import warnings
from enum import Enum
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, ImportString
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

NAMES = ["reviews", "margins", "cautious", "unseeded", "unruly", "particular"]
REGISTERED = ",".join(f"{name}=tests.models.factories:{name}" for name in NAMES)


def _encoder():
    return make_column_transformer(
        (TfidfVectorizer(), "review"),
        (OneHotEncoder(handle_unknown="ignore"), ["shop"]),
        (SimpleImputer(), make_column_selector(dtype_include="number")),
    )


def reviews(c: Annotated[float, Field(gt=0)] = 1.0):
    """Reads the review.

    And the shop, and the numbers.
    """
    return make_pipeline(_encoder(), LogisticRegression(C=c, class_weight={"bad": 2, "good": 1}))


def margins():
    return make_pipeline(_encoder(), LinearSVC(random_state=0))


def cautious(threshold: float = 0.2):
    return FixedThresholdClassifier(reviews(), threshold=threshold, pos_label="bad")


def unseeded():
    return ExtraTreesRegressor(3)


Fault = Literal["none", "raise", "exit", "print", "allocate", "shape", "die", "hang", "guess"]


class Unruly(RegressorMixin, BaseEstimator):
    def __init__(self, fault="none"):
        self.fault = fault

    def fit(self, x, y):
        match self.fault:
            case "warn":
                warnings.warn("this will go", FutureWarning, stacklevel=1)
                warnings.warn("it did not converge", stacklevel=1)
            case "raise":
                raise RuntimeError("the licence has expired")
            case "exit":
                sys.exit(3)
            case "print":
                print("chatter")
                print("chatter", file=sys.stderr)
                os.write(1, b"chatter")
            case "allocate":
                np.empty(2**57)
            case "die":
                os._exit(1)
            case "hang":
                time.sleep(1000)
        self.mean_ = y.mean() + (np.random.normal() if self.fault == "guess" else 0)
        return self

    def predict(self, x):
        return np.full(len(x) + (self.fault == "shape"), self.mean_)


def unruly(fault: Fault = "none"):
    return Unruly(fault)


class Colour(Enum):
    RED = "red"


GIVEN = []


def particular(
    copy: int,
    layers: "tuple[int, ...]" = (1,),
    colour: Colour | None = None,
    loader: ImportString = None,
    named: ImportString[str] = None,
    hidden: "NotImported" = None,  # noqa: F821
    untyped="",
    **others,
):
    GIVEN.append((copy, layers, colour))
    if copy < 0:
        raise OSError("no such file")
    return Unruly()
