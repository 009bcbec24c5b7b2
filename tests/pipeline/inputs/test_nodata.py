import numpy as np
import pytest

from wardian import InputError
from wardian.pipeline.inputs.nodata import without_nodata


@pytest.mark.parametrize("code", [-999, -9999, -32768])
@pytest.mark.parametrize("others", [[3, 12], [-430, 8848], [np.nan], [-90000, -80000]])
def test_a_usual_code_far_from_the_other_values_must_be_declared(code, others):
    values = np.array([code, *others], float)
    with pytest.raises(InputError, match=f"holds {code}, .* `nodata: {code}`"):
        without_nodata("k", "f", values, None)
    np.testing.assert_array_equal(without_nodata("k", "f", values, code), [np.nan, *others])
    np.testing.assert_array_equal(without_nodata("k", "f", values, []), [code, *others])


@pytest.mark.parametrize("depths", [[-4000, -999, 0], [-999, -950, -20]])
def test_a_code_among_or_near_the_other_values_is_a_value(depths):
    assert without_nodata("k", "f", np.array(depths, float), None).tolist() == depths


def test_declaring_one_code_does_not_hide_another():
    values = np.array([np.float32(-99.9), -9999, 1], float)
    with pytest.raises(InputError, match=r"nodata: \[-99.9, -9999\]"):
        without_nodata("k", "f", values, -99.9)
    assert np.isnan(without_nodata("k", "f", values, [-99.9, -9999])).tolist() == [1, 1, 0]
