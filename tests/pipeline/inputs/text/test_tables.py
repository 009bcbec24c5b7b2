"""Every kind of table, as people save it."""

import random
import re
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pytest
import xarray as xr

import wardian
from wardian import InputError
from wardian.pipeline.inputs.files import FileReader
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.series import SeriesFile

CLOCK = {"unit": "h", "start": "2024-06-01", "end": "3 h"}
HOURS = [datetime(2024, 6, 1, hour) for hour in range(3)]
RAIN = [["time", "rain"], *zip(HOURS, [1.125, 2, 3], strict=True)]


def workbook(file="t.xlsx", merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(file)
    return file


def text(content, file="t.csv", encoding="utf-8"):
    Path(file).write_bytes(content.encode(encoding))
    return file


def series(file, **keys):
    source = SeriesFile(file=file, **{"column": "rain", "time": "time"} | keys)
    table = FileReader().series("key", source, Clock(**CLOCK))
    return {name: cells.tolist() for name, cells in table.items()}


def network(**keys):
    return wardian.run({"clock": CLOCK, "processes": ["network"], "network": keys})


def rained(file, **keys):
    rain = {"file": file, "column": "rain", "time": "time"} | keys
    result = network(species={"total": {"change": "rain"}}, parameters={"rain": rain})
    return result.network_amount.values[-1, 0]


def lines(separator, *values):
    return "".join(f"{t}{separator}{v}\n" for t, v in zip(HOURS, values, strict=True))


def test_a_row_of_units_is_handed_on_as_netcdf_does():
    file = text("time,rain\nUTC,mm/h\n" + lines(",", 1.5, 2, 3))
    rain = xr.DataArray([1.5, 2, 3], {"time": HOURS}, name="rain", attrs={"units": "mm/h"})
    rain.to_netcdf("netcdf.csv")
    assert series(file) == series("netcdf.csv")
    assert series(file)["units"] == ["mm/h"]
    assert rained(file) == pytest.approx(6.5)


def test_a_loggers_file():
    header = '"TOA5","mast","CR300","7"\n"time","RECORD","rain"\n"TS","RN","mm"\n"","","Tot"\n'
    file = text(header + lines(",", "0,1.5", "1,2", "2,3"), "mast.dat")
    assert series(file)["units"] == ["mm"]
    assert series(file)["time"] == [-1, 0, 1]
    assert rained(file, stamped="start") == pytest.approx(6.5)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_windows_1252(encoding):
    file = text("time;Höhe – ‰\n;µm\n" + lines(";", "1,5", 2, 3), encoding=encoding)
    read = series(file, column="Höhe – ‰")
    assert (read["value"], read["units"]) == ([1.5, 2, 3], ["µm"])


@pytest.mark.parametrize(
    "rows, times",
    [
        ("min,\n0,1\n90,2", [0, 1.5]),
        ("[d],[mm]\n0,1\n0.5,2", [0, 12]),
        ("hours since 2024-05-31,1\n24,1\n26,2", [0, 2]),
        ("UTC+2,mm\n2024-06-01 02:00,1\n2024-06-01 03:00,2", [0, 1]),
        ("yyyy-mm-dd,mm\n2024-06-01,1\n2024-06-02,2", [0, 24]),
    ],
)
def test_the_unit_of_the_times_takes_effect(rows, times):
    assert series(text(f"time,rain\n{rows}"))["time"] == times


@pytest.mark.parametrize(
    "rows, message",
    [
        ("2024-06-01,trace\n2024-06-02,2", "line 2, column 'rain' holds 'trace'"),
        ("1,trace\n2,2", "line 2, column 'rain' holds 'trace'"),
        (",1\n2,2", "line 2 has no time"),
        ("h,mm\nh,in\n2,2", "line 3, column 'rain' holds 'in'"),
        ("CET,mm\n2024-06-01,2", "CET"),
        ("parsec,mm\n1,2", "parsec"),
    ],
)
def test_a_faulty_row_is_not_taken_for_units(rows, message):
    with pytest.raises(InputError, match=message):
        series(text(f"time,rain\n{rows}"))


@pytest.mark.parametrize(
    "group, rows",
    [
        ("species", "name;initial\nA;950\nB;1.250"),
        ("species", "name;contains\nA;N=1.250"),
        ("species", "name;initial;notes\nA;1.250;2.5"),
        ("species", "name;initial;diffusion\nA;1.250;0,0"),
        ("parameters", "name;value\nb;1.250 /d"),
        ("parameters", "name;value\na;950\nb;1.250"),
        ("reactions", "name;equation;k\nr;A ->;1.250\nq;A ->;950"),
    ],
)
def test_a_mark_that_may_part_thousands_is_refused_in_a_network(group, rows):
    with pytest.raises(InputError, match=r"1\.250.*decimal or part thousands"):
        network(**{"species": {"A": {}}, group: {"file": text(rows)}})


@pytest.mark.parametrize(
    "rows, keys",
    [
        ("name;initial\nA;1.250", {"decimal": "point"}),
        ("name;initial\nA;1,250", {"decimal": "comma"}),
        ("name;initial;diffusion\nA;1,250;0,0", {}),
    ],
)
def test_a_mark_that_is_settled(rows, keys):
    assert network(species={"file": text(rows), **keys}).network_amount.values[0, 0] == 1.25


@pytest.mark.parametrize(
    "sheets, keys",
    [
        ({"a": RAIN}, {}),
        (
            {
                "a": [
                    ["Gauge 4"],
                    [],
                    *([None, *row] for row in RAIN[:2]),
                    [],
                    *([None, *row, "wet"] for row in RAIN[2:]),
                ]
            },
            {},
        ),
        ({"about": [["Read me"]], "empty": [], "a": RAIN}, {}),
        ({"a": RAIN[:2], "2024": RAIN}, {"sheet": 2024}),
        ({"a": RAIN}, {"date_format": "%d/%m/%Y"}),
        ({"a": [[str(t), rain] for t, rain in RAIN]}, {}),
        ({"a": [RAIN[0], [date(2024, 6, 1), 1.125], *RAIN[2:]]}, {}),
        ({"a": [RAIN[0], [time(0), 1.125], [timedelta(hours=1), 2], [time(2), "3"]]}, {}),
    ],
)
def test_a_series_from_a_workbook(sheets, keys):
    assert series(workbook("t.bin", **sheets), **keys) == {
        "time": [0, 1, 2],
        "value": [1.125, 2, 3],
    }


def test_a_spreadsheets_serial_dates_need_their_unit():
    with pytest.raises(InputError, match="days since 1899-12-30"):
        series(text("date,rain\n45444,1\n45444.5,2"), time="date")
    file = text("date,rain\ndays since 1899-12-30,\n45444,1\n45444.5,2")
    assert series(file, time="date")["time"] == [0, 12]


def test_merged_cells():
    rows = [["Gauge 4"], RAIN[0], [None, "mm"], *RAIN[1:]]
    read = series(workbook(a=rows, merged=["A1:B1", "A2:A3", "B5:B6"]))
    assert read == {"time": [0, 1, 2], "value": [1.125, 2, 2], "units": ["mm"]}


def test_a_formula_gives_its_saved_value():
    file = workbook(a=[*RAIN[:3], [HOURS[2], "=B3+1"]])
    with pytest.raises(InputError, match="formula with no saved value in cell B4"):
        series(file, missing=0)
    with zipfile.ZipFile(file) as old, zipfile.ZipFile("saved.xlsx", "w") as new:
        for part in old.namelist():
            new.writestr(part, re.sub(rb"<v ?/>|<v></v>", b"<v>3</v>", old.read(part)))
    assert series("saved.xlsx")["value"] == [1.125, 2, 3]


@pytest.mark.parametrize(
    "sheets, keys, message",
    [
        ({"a": RAIN, "b": RAIN}, {}, "sheets 'a', 'b'; choose one with `sheet`"),
        ({"gauge": RAIN}, {"sheet": "guage"}, "did you mean 'gauge'"),
        ({"a": [*RAIN[:2], [HOURS[1], "#DIV/0!"]]}, {"missing": 0}, "line 3.*#DIV/0!"),
        ({"a": [*RAIN[:2], [HOURS[1], "1.250"]]}, {}, "line 3.*part thousands"),
        ({"a": [*RAIN[:2], ["13/06/2024", 2]]}, {}, "line 3.*among cells of dates"),
        ({"a": []}, {}, "has no header"),
    ],
)
def test_a_doubtful_workbook_is_refused(sheets, keys, message):
    with pytest.raises(InputError, match=message):
        series(workbook(**sheets), **keys)


def test_what_is_no_workbook_is_refused():
    with pytest.raises(InputError, match="remove `sheet`"):
        series(text("time,rain\n0,1"), sheet="a")
    Path("cut.xlsx").write_bytes(Path(workbook(a=RAIN)).read_bytes()[:900])
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        series("cut.xlsx")


GRID = {"ticks": 2, "grid": {"nx": 3, "nz": 2}}
BOX = {"ticks": 2, "processes": ["network"]}
KINDS = {
    "species": (
        [["name", "initial", "change"], ["Bé", 1.125, -0.5], ["A", 950, "-A"]],
        lambda table: BOX | {"network": {"species": table}},
    ),
    "parameters": (
        [["name", "value"], ["a", 1.125], ["b", 0.5]],
        lambda table: (
            BOX | {"network": {"species": {"A": {"change": "a - b"}}, "parameters": table}}
        ),
    ),
    "reactions": (
        [["name", "equation", "k"], ["r", "A ->", 1.125], ["q", "-> A", 0.5]],
        lambda table: BOX | {"network": {"species": {"A": {}}, "reactions": table}},
    ),
    "deposits": (
        [["tick", "x", "z", "amount"], [1, 0.5, 1.125, 2], [2, 2.5, 0.5, 0.25]],
        lambda table: GRID | {"processes": ["surface"], "surface": {"deposits": {"log": table}}},
    ),
    "stands": (
        [["species", "x", "z", "mass"], ["fern", 0, 1, 1.125], ["fern", 2, 0, 0.5]],
        lambda table: (
            GRID
            | {"processes": ["flora"], "flora": {"species": {"fern": FERN}, "stands_file": table}}
        ),
    ),
}
FERN = {"grammar": "fan", "part": 12, "seg": 2, "seg_mass": 0.5, "fan": 2, "max_generation": 3}
FERN |= {"seed": 1.125, "catch": 0.5, "thirst": 1, "hunger": 1, "upkeep": 0.01, "root": 1}
FERN |= {"reach": 1, "leafy": 1, "tall": 1}
KINDS["traits"] = (
    [["name", *FERN], ["fern", *FERN.values()]],
    lambda table: (
        GRID
        | {
            "processes": ["flora"],
            "flora": {"species_file": table, "stands": {"a": {"species": "fern", "cell": [0, 0]}}},
        }
    ),
)


def variants(rows, chance):
    order = chance.sample(range(len(rows[0])), len(rows[0]))
    shuffled = [[row[place] for place in order] for row in rows]
    dressed = [
        ["Plot 4"],
        [],
        [title.upper() for title in shuffled[0]],
        ["-"] * len(order),
        [],
        *shuffled[1:],
    ]
    for separator, mark, end in (";", ",", "\r\n"), ("\t", chance.choice(".,"), "\n"):
        content = end.join(separator.join(map(str, row)) for row in dressed).replace(".", mark)
        yield {"file": text(content, chance.choice(["t.dat", "t", "t.xls"]), "cp1252")}
    yield {"file": workbook(old=rows[:2], new=dressed), "sheet": "new"}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_table_gives_the_same_run_however_it_was_saved(kind):
    rows, scenario = KINDS[kind]
    clean = text("\n".join(",".join(map(str, row)) for row in rows))
    digest = wardian.run(scenario({"file": clean})).state_digest
    for table in variants(rows, random.Random(kind)):
        assert wardian.run(scenario(table)).state_digest == digest


@pytest.mark.parametrize(
    "kind, rows",
    [
        ("deposits", "tick,x,z,amount\n-,km,cm,g/L\n1,0.0005,112.5,0.002\n2,0.0025,50,0.00025"),
        ("stands", "species,x,z,mass\n,cells,cells,kg\nfern,0,1,0.001125\nfern,2,0,0.0005"),
    ],
)
def test_units_below_the_header_are_converted(kind, rows):
    clean, scenario = KINDS[kind]
    digests = set()
    for content in rows, "\n".join(",".join(map(str, row)) for row in clean):
        tree = scenario({"file": text(content)})
        tree.get("surface", {})["units"] = "mg/L"
        digests.add(wardian.run(tree).state_digest)
    assert len(digests) == 1


def test_a_networks_units_below_the_header_reach_the_result(command):
    species = {"file": text("name,initial\n,mg/L\nA,2\nB,3")}
    result = network(species=species, parameters={"file": text("name,value\n,K\nk,2", "p.csv")})
    assert result.network_concentration.units == "mg/L"
    assert result.network_parameter_units.sel(parameter="k") == "K"
    Path("s.yaml").write_text("{ticks: 1, processes: [network], network: {species: {file: t.csv}}}")
    path = command("s.yaml").path
    Path("t.csv").unlink()
    assert command("verify", path).status == 0


@pytest.mark.parametrize("cell", ["#DIV/0!", "about 15", "1 500", "NaN", "n/a"])
def test_what_is_no_number_or_expression_is_refused(cell):
    with pytest.raises(InputError, match="initial"):
        network(species={"file": text(f"name,initial\nA,{cell}")})


def test_a_field_from_a_workbook_or_text_of_any_suffix():
    rows = [[1.125, 2, 3], [4, 5, 6]]
    book = workbook(other=[[1]], map=[["A map"], [], *([None, *row] for row in rows)])
    for field in {"file": book, "sheet": "map"}, {"file": text("1.125 2 3\n4 5 6", "f.dat")}:
        result = wardian.run(GRID | {"processes": ["surface"], "surface": {"initial": field}})
        assert result.surface_concentration.values[0].tolist() == rows


def test_a_unit_that_cannot_take_effect_is_refused():
    log = {"file": text("tick,x,z\nh,,\n1,0,0")}
    with pytest.raises(InputError, match="column 'tick' is in 'h'"):
        wardian.run(KINDS["deposits"][1](log))
