"""Predicts the rows that have no target, after a fit to all those that have one."""

from dataclasses import replace

import numpy as np

from restrap.analysis.modelling.dataset import read_features
from restrap.analysis.validation.items import NewPredictions
from restrap.analysis.validation.measuring import CrossValidator
from restrap.core.arrays import Ints
from restrap.core.models.fitted import FitError
from restrap.core.models.fitting import Training
from restrap.core.models.learner import Candidate
from restrap.errors import InputError
from restrap.tables.columns import select


def predict_new_rows(validator: CrossValidator, candidate: Candidate, rows: Ints) -> NewPredictions:
    """`rows` are places in the prepared table."""
    setup, known = validator.setup, validator.problem.units.size
    assert setup.outline.table is not None
    # Both kinds of row are read together, so that a level has the same code in each.
    table = select(setup.outline.table, setup.features)[np.concatenate([setup.used.places, rows])]
    try:
        features = read_features(table, setup.features)
        training = Training(replace(validator.problem, features=features), np.arange(known))
        fitted = training.fit(candidate, validator.seed)
        return NewPredictions(fitted.predict(features.take(known + np.arange(rows.size))))
    except (FitError, InputError) as error:
        return NewPredictions(None, str(error))
