from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import wardian
from wardian import InputError, WardianWarning
from wardian.pipeline.inputs.text.tables import read_matrix, read_table
from wardian.solvers.contract.reader import Column

FIELD = np.array([[1.5, 2, 3], [4, 5, 6.25]])
COLUMNS = Column("name", "text"), Column("tick", "integer"), Column("seed_mass", required=False)


def run(ticks=0, **surface):
    grid = {"nx": 3, "nz": 2}
    return wardian.run({"ticks": ticks, "grid": grid, "processes": ["surface"], "surface": surface})


def initial(file, **more):
    return run(initial={"file": file, **more}).surface_concentration.values[0]


def table(text):
    Path("t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table("key", Path("t.csv"), COLUMNS)


@pytest.mark.parametrize(
    "text",
    [
        "name,tick,seed_mass\nNA,1,0.5\n007,2,\nçà,3,1.25\n",
        "\ufeffname,tick,seed_mass\r\nNA,1,0.5\r\n007,2,\r\nçà,3,1.25",
        "Plot 4, spring\n\n Name ;TICK;Seed Mass\nNA;1;0,5\n;;\n007;2;\nçà;3;1,250\n",
        "tick\tnotes\tname\tseed_mass\t\n1\tx\tNA\t.5\t\n2.0\t\t007\t\t\n3\t\tçà\t125e-2\t\n",
        ",name,tick,seed_mass\n0,NA,1,0.5\n4,007,2,\n7,çà,3,1.25\n",
        "# name,tick,seed_mass\nNA,1,0.5\n007,2,\nçà,3,1.25\n",
        "# name, tick, seed_mass\nname,tick,seed_mass\nNA,1,0.5\n007,2,\nçà,3,1.25\n",
        "name;tick;seed_mass\nNA;1;0.5\n007;2;\nçà;3;1.250\n",
        '"name", "tick", "seed_mass"\rNA, 1, "0,5"\r"007", 2,\rçà, 3, "1,25"\r',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    result = table(text)
    assert result["name"].tolist() == ["NA", "007", "çà"]
    assert result["tick"].tolist() == [1, 2, 3]
    np.testing.assert_equal(result["seed_mass"], [0.5, np.nan, 1.25])


@pytest.mark.parametrize(
    "text, message",
    [
        ("name,tick,seed_mass\na,1,0,5", "line 2 has 4 cells"),
        ("name,tick,seed_mass,\na,1,0,5", "line 2 has 4 cells"),
        ("name,tick,seed_mass\na,1", "line 2 has 2 cells"),
        ("name,tick\n\na,", "line 3, column 'tick' is blank"),
        ("name,tick\na,1.5", "whole number"),
        ("name;tick\na;2.000", "decimal or part thousands"),
        ("name;tick;seed_mass\na;1;1,250", "decimal or part thousands"),
        ("name;tick;seed_mass\na;1;0,5\nb;1;1.250", "line 3.*decimal or part thousands"),
        ("name;tick;seed_mass\na;1;950\nb;1;1.250", "line 3.*decimal or part thousands"),
        (",name,tick\nfirst,a,1", "column 1 has no header"),
        ("name,tick,seed_mass\na,1,nan", "finite number"),
        ("name,tick,Tick\na,1,2", "column 3 repeats the header"),
        ("name,tick,sead_mass\na,1,2", "column 3 .* did you mean 'seed_mass'"),
        ("name,seed_mass\na,1", "no column 'tick'"),
        ("a,1,2", "no header"),
        ("a,1,2\nname,tick,seed_mass", "line 1 holds data above the header"),
        ('name,tick\n"a,1\nb,2', "check its quotes"),
        ("name,tick\né,1".encode("utf-16"), "save it as CSV in UTF-8"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        table(text)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,3\n4,5,6.25\n",
        "# Run 3, 2020\n1.5,2,3\n4,5,6.25\n# The end\n",
        "# A map\n 1.5  2 3\n4 5 6.25 \n",
        "\ufeffA map\r\n\r\n1,5;2;3;\r\n4;5;6,25;",
    ],
)
def test_a_field_from_csv(text):
    Path("f.csv").write_bytes(text.encode())
    np.testing.assert_equal(initial("f.csv"), FIELD)


def test_a_field_from_npy_never_unpickles():
    np.save("f.npy", np.asfortranarray(FIELD))
    np.testing.assert_equal(initial("f.npy"), FIELD)
    np.save("f.npy", FIELD.astype(object))
    with pytest.raises(InputError, match=r"no \.npy file of numbers"):
        initial("f.npy")


def labelled():
    return xr.DataArray(FIELD, {"z": [0.5, 1.5], "x": [0.5, 1.5, 2.5]}, ("z", "x"), name="c")


@pytest.mark.parametrize(
    "change",
    [
        lambda a: a,
        lambda a: a.T,
        lambda a: a[::-1, ::-1].T,
        lambda a: a.rename(z="y")[::-1],
        lambda a: a.drop_vars(["x", "z"]),
        lambda a: a.expand_dims(time=1),
    ],
)
def test_a_netcdf_field_is_matched_by_dimension_name(change):
    packing = {"dtype": "int16", "scale_factor": 0.25, "_FillValue": -1}
    change(labelled()).to_netcdf("f.nc", encoding={"c": packing})
    np.testing.assert_equal(initial("f.nc", variable="c"), FIELD)


@pytest.mark.parametrize(
    "dimension, labels, label",
    [
        ("z", [0, 1], 1),
        ("time", np.array(["2020-01-01", "2020-01-02"], "M8[ns]"), "2020-01-02"),
        ("kind", np.array([b"7", b"007"]), "007"),
    ],
)
def test_a_further_dimension_is_selected_by_its_label(dimension, labels, label):
    layers = xr.concat([labelled().rename(z="y") * factor for factor in (0, 1)], dimension)
    layers.assign_coords({dimension: labels}).to_netcdf("f.nc", format="NETCDF3_CLASSIC")
    np.testing.assert_equal(initial("f.nc", select={dimension: label}), FIELD)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda a: a.where(a != 5), r"missing value at index \(1, 1\)"),
        (lambda a: a.assign_coords(x=[0, 1, 2]), r"from \(-0.5, 0\) to \(2.5, 2\).*`regrid`"),
        (lambda a: a.rename(x="column"), "name two of them x and z"),
        (lambda a: a.rename(x="lon"), "is in degrees.*`regrid`"),
        (lambda a: a.rename("cc"), "did you mean 'cc'"),
        (lambda a: a.expand_dims(depth=2), "must pick one depth"),
        (lambda a: a[:1], "3 by 1 cells.*`regrid`"),
        (lambda a: a[:1].drop_vars("x"), r"shape \(1, 3\)"),
    ],
)
def test_a_netcdf_field_that_does_not_fit_is_refused(change, message):
    change(labelled()).to_netcdf("f.nc")
    with pytest.raises(InputError, match=message):
        initial("f.nc", variable="c")


def test_a_result_serves_as_an_initial_field():
    scenario = {"ticks": 3, "grid": {"nx": 3, "nz": 2}, "processes": ["surface"]}
    with wardian.run(scenario | {"surface": {"initial": FIELD}}, output="a.nc") as first:
        history = first.surface_concentration.values
    np.testing.assert_equal(initial("a.nc"), history[-1])
    np.testing.assert_equal(initial("a.nc", select={"tick": 1}), history[1])


@pytest.mark.filterwarnings("ignore:.*upwinding")
def test_a_series_from_csv_or_netcdf_equals_the_one_spelt_out():
    Path("w.csv").write_text("tick,rain,east\n0,9,0.1\n2,9,-0.3\n")
    xr.Dataset({"east": ("tick", [0.1, -0.3])}, {"tick": [0, 2]}).to_netcdf("w.nc")
    forms = [{"file": file, "column": "east", "beyond": "hold"} for file in ("w.csv", "w.nc")]
    forms += [{"ticks": [0, 2], "values": [0.1, -0.3]}, 0.1]
    digests = [run(4, initial=FIELD, wind={"x": form}).state_digest for form in forms]
    assert digests[0] == digests[1] == digests[2] != digests[3]


def supplied(ticks, **more):
    supply = {"file": "r.csv", "column": "rain", **more}
    return run(ticks, diffusion=0, decay=0, supply=supply).surface_concentration.values[-1, 0, 0]


@pytest.mark.parametrize("separator", ", \t")
def test_a_series_that_numpy_saved(separator):
    np.savetxt("r.csv", [[1, 1], [2, 2]], delimiter=separator, header=f"tick{separator}rain")
    assert supplied(2) == 3


def test_a_series_file_that_ends_before_the_run_is_refused():
    Path("r.csv").write_text("tick,rain\n1,0.25\n3,0.5\n")
    assert supplied(4) == 1.5
    with pytest.raises(InputError, match=r"the file ends at tick 3 of 5.*last value, 0.5"):
        supplied(5)
    assert supplied(6, beyond="hold") == 2.5
    assert supplied(6, beyond="repeat") == supplied(6, period=4) == 2
    with pytest.raises(InputError, match="contradicts `period`"):
        supplied(6, beyond="hold", period=4)


def test_rounding_past_a_bound_is_forgiven_and_no_more():
    Path("f.csv").write_text("1,2,3\n4,5,-3e-17")
    Path("r.csv").write_text("tick,rain\n1,-3e-17\n2,1")
    with pytest.warns(WardianWarning, match="-3e-17 is taken as 0"):
        assert (initial("f.csv")[1, 2], supplied(1)) == (0, 0)
    for text in ("1,2,3\n4,5,-1e-9", "0,0,0\n0,1e-17,-3e-17"):
        Path("f.csv").write_text(text)
        with pytest.raises(InputError, match="give a number from 0"):
            initial("f.csv")


@given(
    st.lists(
        st.sampled_from(
            ["tick", "x", ",", ";", "\t", "\n", '"', "1", "1,5", "2.000", "-", " ", "e9"]
        ),
        max_size=14,
    )
)
def test_any_table_gives_columns_or_a_clear_error(pieces):
    Path("t.csv").write_text("".join(pieces))
    for read in (
        lambda *file: read_table(*file, [Column("tick", "integer"), Column("x")])["x"],
        read_matrix,
    ):
        try:
            assert np.isfinite(read("key", Path("t.csv"))).all()
        except InputError as error:
            assert str(error).startswith("key = 't.csv': ")
