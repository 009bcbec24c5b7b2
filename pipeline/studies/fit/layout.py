"""What `fit.nc` holds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from wardian.pipeline.dataset.cf import time_attributes
from wardian.pipeline.studies.selection import units_along
from wardian.solvers.contract.process import agreed
from wardian.solvers.values.clock import Clock

_IN_UNITS_OF_THE_DATA = "observed", "predicted", "curve", "curve_low", "curve_high"

_VARIABLES = {
    "parameter": {
        "parameter": "parameter",
        "key": "key in the scenario",
        "low": "lower bound",
        "high": "upper bound",
        "estimate": "estimate",
        "standard_error": "standard error, in the parameter's units",
        "estimate_low": "lower end of the 95% interval",
        "estimate_high": "upper end of the 95% interval",
        "at_bound": "the bound that holds the estimate, if any",
        "has_effect": "whether the predictions depend on the parameter",
        "identifiable": "whether the profile closes the interval on both sides",
        "r_hat": "rank-normalised split R-hat of the chains",
        "effective_samples": "bulk effective sample size of the chains",
    },
    "parameter profile_point": {
        "profile_value": "value at which the parameter is held",
        "profile_chi2": "twice the rise of the objective, with the others fitted again",
    },
    "chain": {"chain": "walker of the sampler"},
    "draw": {"draw": "draw after the warm-up"},
    "chain draw parameter": {"posterior": "draw from the posterior"},
    "other_parameter": {"other_parameter": "parameter"},
    "parameter other_parameter": {
        "correlation": "correlation of the estimates",
        "confounded": "whether the data cannot tell the two apart",
    },
    "": {
        "sum_of_squares": "sum of the squared residuals",
        "negative_log_likelihood": "negative log-likelihood, with its constants and without priors",
        "chi2": "sum of the squared residuals, each over its given or estimated sigma",
        "aic": "Akaike's information criterion",
        "degrees_of_freedom": "observations less the parameters that they determine",
        "converged": "whether a further step promises no gain",
        "chains_converged": "whether r_hat and the effective samples are good",
        "sampling_rounds": "rounds that the sampler made",
        "runs": "runs made",
        "failed_runs": "runs that failed",
        "conservation_max_error": "largest relative budget error of a run that was used",
    },
    "observation": {
        "observation_data": "row of study.data",
        "observation_time": "time, or tick",
        "observation_condition": "value in the column `data_condition`",
        "observed": "observed value",
        "predicted": "predicted value",
        "sigma": "standard deviation, where given",
        "residual": "observed minus predicted, or their logarithms, over any sigma",
        "interpolation_error": "how far interpolating between ticks may put the residual out",
    },
    "data": {
        "data": "row of study.data",
        "data_row": "row of study.data, without the labels of an experiment",
        "data_condition": "the column of `set` in which the row's experiments differ most",
        "data_variable": "what the observations are compared with",
        "errors": "whether values or their logarithms are compared",
        "skipped": "blanks that were skipped",
        "where_rows": "rows of the table that the `where` of `data_row` took",
        "where_left": "rows of the table that it left",
        "where_labels_left": "the labels of those, the rarest first",
    },
    "data curve_point": {
        "curve_time": "time, or tick",
        "curve_condition": "value in the column `data_condition`",
        "curve": "the fitted run",
        "curve_low": "lower edge of the fitted run's 95% band",
        "curve_high": "upper edge of the fitted run's 95% band",
    },
    "start": {
        "start_sum_of_squares": "sum of squares at which the start ended",
        "start_objective": "negative log of likelihood times priors, at which the start ended",
        "start_outcome": "best, elsewhere (as good, at other values), worse, failed or not run",
        "start_stopped_after": "calls of the model until max_seconds stopped the start, or -1",
        "start_failure": "why the first of its runs to fail did so",
    },
    "start parameter": {"start_value": "value at the start", "start_estimate": "value at the end"},
}


def fit_dataset(columns: Mapping[str, Any], clock: Clock | None) -> xr.Dataset:
    variables, units = {}, list(map(str, columns.get("data_units", ())))
    for dimensions, names in _VARIABLES.items():
        for name in filter(columns.__contains__, names):
            values, attributes = np.asarray(columns[name]), {"long_name": names[name]}
            if clock and name.endswith("_time"):
                attributes = time_attributes(clock)
            if name in _IN_UNITS_OF_THE_DATA and agreed(units):
                attributes["units"] = agreed(units)
            text = values.dtype.kind in "OU"
            # The fast path spares asking pandas whether text holds dates.
            variables[name] = xr.Variable(
                dimensions.split(),
                values.astype(object) if text else values,
                attributes,
                fastpath=True,
            )
    dataset = xr.Dataset(variables, units_along("data", units))
    return xr.decode_cf(dataset, decode_timedelta=False) if clock and clock.start else dataset
