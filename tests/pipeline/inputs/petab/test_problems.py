"""Small PEtab problems against closed forms. In the model, A -> 2 B at the rate k A, from A = 3."""

import math
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml
from sbml_files import compartment, event, model, parameter, reaction, sets, species
from scipy import stats

import wardian
from wardian.pipeline.studies.fit.likelihood import Likelihood
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.parameters import parameters_of

HEADERS = {
    1: {
        "parameter": "parameterId,parameterScale,lowerBound,upperBound,nominalValue,estimate,"
        "objectivePriorType,objectivePriorParameters",
        "observable": "observableId,observableFormula,noiseFormula,observableTransformation,"
        "noiseDistribution",
        "measurement": "observableId,simulationConditionId,time,measurement,observableParameters,"
        "noiseParameters,preequilibrationConditionId",
    },
    2: {
        "parameter": "parameterId,lowerBound,upperBound,nominalValue,estimate,priorDistribution,"
        "priorParameters",
        "observable": "observableId,observableFormula,noiseFormula,noiseDistribution,"
        "observablePlaceholders,noisePlaceholders",
        "measurement": "observableId,experimentId,time,measurement,observableParameters,"
        "noiseParameters,modelId",
        "condition": "conditionId,targetId,targetValue",
        "experiment": "experimentId,time,conditionId",
        "mapping": "petabEntityId,modelEntityId",
    },
}
USUAL = {
    1: {
        "parameter": "k,log10,0.01,10,0.5,1",
        "condition": "conditionId|c",
        "observable": "a,A,1",
        "measurement": "a,c,1,2",
    },
    2: {"parameter": "s,0,10,1,true", "observable": "a,A,s|b,B,s", "measurement": "a,,1,2"},
}
# A is made at the rate `supply`, and so comes to rest at supply / k. The rest only counts.
OPEN = {
    "Species": species("A") + species("B", boundary="true"),
    "Parameters": parameter("k", 0.5) + parameter("supply", 1) + parameter("lag", 0, "false"),
    "Rules": sets("rateRule", "lag", "supply - lag"),
    "Reactions": reaction("cell * (k * A - supply)"),
}


def problem(version, sbml=None, document=(), **tables):
    """A table has | between its rows and commas between its cells. A list is several files."""
    files = {}
    for kind, texts in (USUAL[version] | tables).items():
        for index, text in enumerate([texts] if isinstance(texts, str) else texts):
            rows = [*filter(None, [HEADERS[version].get(kind)]), *text.split("|")]
            Path(name := f"{kind}{index}.tsv").write_text("\n".join(rows).replace(",", "\t"))
            files.setdefault(f"{kind}_files", []).append(name)
    models = sbml if isinstance(sbml, dict) else {"model": sbml or model()}
    for name, text in models.items():
        Path(f"{name}.xml").write_text(text, "utf-8")
    if version == 1:
        top = {"parameter_file": files.pop("parameter_files")}
        top["problems"] = [files | {"sbml_files": ["model.xml"]}]
    else:
        located = {name: {"language": "sbml", "location": f"{name}.xml"} for name in models}
        top = files | {"model_files": located}
    top |= {"format_version": [1, "2.0.0"][version - 1], **dict(document)}
    Path("problem.yaml").write_text(yaml.safe_dump(top))
    return "problem.yaml"


def evaluated(*arguments, **tables):
    return wardian.fit(problem(*arguments, **tables), ["study.starts=0"])


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-9)


def decayed(start, rate, time):
    return start * math.exp(-rate * time)


def test_conditions_set_parameters_species_and_compartments():
    fit = evaluated(
        1,
        parameter=["fast,log,0.1,10,2,1", "dose,lin,,,7,0"],
        condition=["conditionId,k,A,cell|c,NaN,NaN,|d,fast,dose,5", "conditionId,A,shift|e,k,4"],
        observable="a,A,1|amount,A * cell,1|shifted,A + shift,1",
        measurement=["amount,d,1,1|a,c,2.5,1|a,d,0,1", "shifted,e,0.3,1|a,c,1,1|a,c,1,0"],
    )
    expected = [5 * decayed(7, 2, 1), decayed(3, 0.5, 2.5), 7, 4 + decayed(0.5, 0.5, 0.3)]
    close(fit.predicted, [*expected, *[decayed(3, 0.5, 1)] * 2])
    close(fit.observed, [1, 1, 1, 1, 1, 0])
    assert fit.estimate.to_series().to_dict() == {"fast": 2}


def test_placeholders_transformations_and_noise_give_the_likelihood():
    fit = evaluated(
        1,
        parameter="k,lin,0,1,0.5,1|gain,lin,0,9,4,1|noise,log10,0.01,9,0.25,1",
        observable="x,observableParameter1_x * A + observableParameter2_x * B,"
        "noiseParameter1_x + noiseParameter2_x * x|y,A,0.1 * B + k,log10|z,A,noise,log,laplace",
        measurement="x,c,1,9,gain;1,0.5;noise|x,c,2,8,2;3,1;noise|x,c,3,7,gain;1,2;noise|"
        "y,c,1,2|z,c,2,4",
    )
    a = 3 * np.exp(-np.arange(1, 4) / 2)
    b = 2 * (3 - a)
    x = [4, 2, 4] * a + [1, 3, 1] * b
    close(fit.predicted, [*x, a[0], a[1]])
    density = stats.norm.logpdf([9, 8, 7], x, [0.5, 1, 2] + x / 4).sum()
    density += stats.norm.logpdf(math.log10(2), math.log10(a[0]), 0.1 * b[0] + 0.5)
    density += stats.laplace.logpdf(math.log(4), math.log(a[1]), 0.25)
    close(fit.negative_log_likelihood, math.log(2 * math.log(10) * 4) - density)


def test_a_steady_state_goes_on_unless_the_condition_replaces_it():
    fit = evaluated(
        1,
        model(**OPEN),
        condition="conditionId,supply,A,lag,B|rest,4,1,1,6|off,0,NaN,NaN,NaN|anew,0,5,2,|on,3,,,",
        observable="a,A,1|b,B,1|l,lag,1",
        measurement="a,off,1,1,,,rest|l,off,1,1,,,rest|b,off,1,1,,,rest|a,anew,1,1,,,rest|"
        "l,anew,1,1,,,rest|a,on,inf,1,,,rest|a,off,1,1",
    )
    going_on, anew = [decayed(8, 0.5, 1), 4 / math.e, 6], [decayed(5, 0.5, 1), 2 / math.e]
    close(fit.predicted, [*going_on, *anew, 6, decayed(3, 0.5, 1)])


def test_periods_change_the_state_before_it_is_measured():
    fit = evaluated(
        2,
        parameter="s,0,10,1,true|dose,0,10,4,true",
        condition="first,A,2 * dose|first,k,dose / 4|more,A,A + dose|slow,k,k / time|swap,A,B|"
        "swap,B,A",
        experiment="e,-1,first|e,2,more|e,2,slow|e,4,swap|late,5,",
        observable="a,A,s|b,B,s|clock,time,s",
        measurement="a,e,-1,1|a,e,2,1|a,e,3,1|b,e,4,1|a,late,6,1|clock,late,6.5,1|a,,1,1",
    )
    dosed = decayed(8, 1, 3) + 4
    expected = [8, dosed, decayed(dosed, 0.5, 1), decayed(dosed, 0.5, 2)]
    close(fit.predicted, [*expected, decayed(3, 0.5, 1), 6.5, decayed(3, 0.5, 1)])


def test_a_period_after_a_steady_state_leaves_initial_assignments_alone():
    sbml = model(
        **OPEN | {"Parameters": OPEN["Parameters"] + parameter("first", 0)},
        InitialAssignments=sets("initialAssignment", "first", "supply + A"),
    )
    fit = evaluated(
        2,
        sbml,
        condition="rest,supply,4|rest,A,1|rest,lag,9|wash,supply,0|wash,A,A / 2|on,supply,lag",
        experiment="e,-inf,rest|e,10,wash|e,11,on",
        observable="a,A,s|f,first,s",
        measurement="a,e,10,1|a,e,11,1|f,e,11,1|a,e,inf,1",
    )
    close(fit.predicted, [4, decayed(4, 0.5, 1), 5, 8 / math.e])


def test_events_happen_once_on_the_way_to_a_steady_state():
    """`rises` counts how often A has passed 5."""
    sbml = model(
        **OPEN | {"Parameters": OPEN["Parameters"] + parameter("rises", 0, "false")},
        Events=event("A > 5", at_start="false", rises="rises + 1"),
    )
    fit = evaluated(
        2,
        sbml,
        condition="high,supply,4|low,supply,1|empty,A,0|full,A,7",
        experiment=[
            "stay,-inf,high|jump,-inf,low|jump,0,full",
            "again,-inf,high|again,0,|again,50,empty",
        ],
        observable="n,rises,s",
        measurement="n,stay,0,1|n,stay,inf,1|n,again,1,1|n,again,inf,1|n,jump,0,1|n,,inf,1",
    )
    close(fit.predicted, [1, 1, 1, 2, 1, 0])


def test_a_period_keeps_concentrations_and_then_an_event_keeps_amounts():
    sbml = model(
        Compartments=compartment(2, "false"),
        Species=species("A") + species("B", 'initialAmount="5"', amount="true"),
        Reactions=reaction("0"),
        Events=event("time >= 2", cell="2 * cell"),
    )
    fit = evaluated(
        2,
        sbml,
        condition="grow,cell,cell + 2",
        experiment="e,0,|e,1,grow|e,2,grow",
        observable="a,A,s|b,B,s|v,cell,s",
        measurement="a,e,1,1|b,e,1,1|a,e,2,1|b,e,2,1|v,e,2,1",
    )
    close(fit.predicted, [3, 5, 1.5, 5, 12])


def test_a_mapping_reaches_a_local_parameter_and_models_share_the_table():
    local = model(Reactions=reaction("cell * r * A", '<localParameter id="r" value="9"/>'))
    fit = evaluated(
        2,
        {"local": local, "plain": model()},
        parameter="s,0,10,1,true|rate,0,10,2,true|k,0,10,0.25,false",
        mapping="rate,R.r|s,",
        measurement="a,,1,1,,,local|b,,1,1,,,plain|a,,1,1,,,plain",
    )
    close(fit.predicted, [decayed(3, 2, 1), 6 - decayed(6, 0.25, 1), decayed(3, 0.25, 1)])


def test_what_the_model_leaves_blank_must_come_from_each_condition():
    blank = model(
        Species=species("A", "") + species("B"), Parameters='<parameter id="k" constant="true"/>'
    )
    tables = {"parameter": "s,lin,0,1,1,1", "measurement": "a,c,1,1|a,d,1,1"}
    fit = evaluated(1, blank, condition="conditionId,k,A|c,1,2|d,s,s", **tables)
    close(fit.predicted, [2 / math.e, 1 / math.e])
    for cells, key in (("NaN,1", "parameters.k"), ("1,NaN", "species.A.initial")):
        with pytest.raises(wardian.InputError, match=f"{key}: has no value"):
            evaluated(1, blank, condition=f"conditionId,k,A|c,1,2|d,{cells}", **tables)


def test_slopes_are_exact_through_a_steady_state_an_event_and_periods():
    file = problem(
        2,
        model(
            **OPEN | {"Parameters": OPEN["Parameters"] + parameter("seen", 0, "false")},
            Events=event("A > 5", at_start="false", seen="seen + lag"),
        ),
        parameter="s,0,10,1,true|k,0.1,1,0.5,true|dose,1,10,4,true|share,0,1,0.4,true",
        condition="rest,supply,dose|rest,cell,1 / share|wash,A,share * A|on,supply,lag * dose",
        experiment="e,-inf,rest|e,10,wash|e,11,on",
        observable="a,A + seen,s",
        measurement="a,e,10,1|a,e,10.5,1|a,e,13,1|a,e,inf,1",
    )
    likelihood = Likelihood(Model(file, ["network.rtol=1e-10"]))
    assert likelihood.has_exact_slopes
    own = np.array([each.start for each in likelihood.parameters])
    above, below = (likelihood.at(own + step * np.eye(4)).residuals for step in (1e-4, -1e-4))
    found = likelihood.at(own[None], slopes=True).residual_slopes[0]
    np.testing.assert_allclose(found.T, (above - below) / 2e-4, rtol=1e-4, atol=1e-5)


LN_10 = math.log(10)
PRIORS = {
    1: {
        "lin,normal,4;2": stats.norm(4, 2),
        "log10,laplace,4;2": stats.laplace(4, 2),
        "log10,uniform,2;8": stats.uniform(2, 6),
        "lin,logNormal,1;2": stats.lognorm(2, scale=math.e),
        "log10,logLaplace,1;2": stats.loglaplace(1 / 2, scale=math.e),
        "lin,parameterScaleNormal,4;2": stats.norm(4, 2),
        "log,parameterScaleLaplace,1;2": stats.loglaplace(1 / 2, scale=math.e),
        "log10,parameterScaleNormal,1;0.5": stats.lognorm(LN_10 / 2, scale=10),
        "log10,parameterScaleUniform,0.5;1": stats.loguniform(10**0.5, 10),
    },
    2: {
        "cauchy,3;2": stats.cauchy(3, 2),
        "chisquare,3": stats.chi2(3),
        "exponential,2": stats.expon(scale=2),
        "gamma,2;3": stats.gamma(2, scale=3),
        "log-laplace,1;2": stats.loglaplace(1 / 2, scale=math.e),
        "log-normal,1;2": stats.lognorm(2, scale=math.e),
        "log-uniform,2;8": stats.loguniform(2, 8),
        "rayleigh,4": stats.rayleigh(scale=4),
        ",": stats.uniform(1, 8),
    },
}


@pytest.mark.parametrize("version", PRIORS)
def test_priors_are_cut_at_the_bounds(version):
    rows = [
        f"p{index},{cells.replace(',', ',1,9,5,1,', 1) if version == 1 else f'1,9,5,true,{cells}'}"
        for index, cells in enumerate(PRIORS[version])
    ]
    file = problem(version, parameter="|".join(rows), observable="a,A,1")
    found = [each.log_prior(np.array([5.0]))[0] for each in parameters_of(Model(file))]
    cut = [p.logpdf(5) - math.log(p.cdf(9) - p.cdf(1)) for p in PRIORS[version].values()]
    is_of_logarithm = [cells.startswith("log") and "Scale" in cells for cells in PRIORS[version]]
    close(found, cut + math.log(5) * np.array(is_of_logarithm))


@pytest.mark.parametrize(("prior", "mode"), [("parameterScaleNormal", 1), ("logNormal", 0.75)])
def test_the_optimum_is_that_of_the_prior_s_own_density(prior, mode):
    rows = f"k,lin,0,1,0.5,1|free,log,0.1,10,5,1,{prior},1;0.5"
    fit = wardian.fit(problem(1, parameter=rows), ["study.starts=1"])
    assert float(fit.estimate.sel(parameter="free")) == pytest.approx(math.exp(mode), rel=1e-3)


def test_a_fit_finds_the_truth_verifies_and_notices_a_changed_table(command):
    measured = "|".join(
        f"a,{name},{time},{2 * decayed(3, rate, time)}"
        for name, rate in (("slow", 0.2), ("fast", 0.9))
        for time in (0.5, 1, 3)
    )
    file = problem(
        1,
        parameter="k1,log10,0.01,10,1,1|k2,log10,0.01,10,,1|gain,lin,0,10,1,1",
        condition="conditionId,k|slow,k1|fast,k2",
        observable="a,gain * A,0.1",
        measurement=measured,
    )
    done = command("fit", file, "study.starts=1", "hydra.run.dir=out")
    assert done.status == 0, done.err
    close(xr.load_dataset("out/fit.nc").estimate.sel(parameter=["k1", "k2", "gain"]), [0.2, 0.9, 2])
    assert command("verify", "out/fit.nc").status == 0
    Path("observable0.tsv").write_text(Path("observable0.tsv").read_text().replace("0.1", "0.2"))
    done = command("verify", "out/fit.nc")
    assert done.status == 2
    assert "study.sources.observable.file: its file has changed" in done.err


def located(location, language="sbml"):
    return {"document": {"model_files": {"m": {"language": language, "location": location}}}}


REFUSED = {
    "format_version.*use PEtab 1 or 2": (2, {"document": {"format_version": 3}}),
    "extensions.sciml": (2, {"document": {"extensions": {"sciml": {"required": True}}}}),
    "language.*export the model as SBML": (2, located("model.xml", "pysb")),
    "location.*on another machine": (2, located("https://example.invalid/model.xml")),
    "location.*no such file": (2, located("other.xml")),
    "line 3, column 'observableId' holds 'aa'": (1, {"measurement": "a,c,1,2|aa,c,1,2"}),
    "column 'simulationConditionId' holds 'd'": (1, {"measurement": "a,d,1,2"}),
    "column 'measurement' holds 'many'; give a number": (1, {"measurement": "a,c,1,many"}),
    "a has 0 such placeholders": (1, {"measurement": "a,c,1,2,3"}),
    "more cells than the header": (1, {"measurement": "a,c,1,2,,,,5"}),
    "logarithm is compared": (1, {"observable": "a,A,1,log", "measurement": "a,c,1,0"}),
    "'AA' is unknown": (1, {"observable": "a,AA,1"}),
    "defined by itself": (1, {"observable": "a,b,1|b,a,1"}),
    "column 'noiseDistribution' holds 'poisson'": (1, {"observable": "a,A,1,lin,poisson"}),
    "the model has no 'cel'; did you mean 'cell'": (1, {"condition": "conditionId,cel|c,1"}),
    "the parameter table sets that too": (1, {"condition": "conditionId,k|c,1"}),
    "so does line 2 of parameter0.tsv": (1, {"parameter": ["k,lin,0,1,1,1", "k,lin,0,2,1,1"]}),
    "the scale log10 needs one above 0": (1, {"parameter": "k,log10,0,1,1,1"}),
    "normal needs two numbers": (1, {"parameter": "k,lin,0,1,1,1,normal,1"}),
    "column 'priorDistribution' holds 'beta'": (2, {"parameter": "s,0,1,1,true,beta,1;1"}),
    "sets 'A' then too": (2, {"condition": "c,A,1|d,A,2", "experiment": "e,0,c|e,0,d"}),
    "starts at 5; give no earlier time": (2, {"experiment": "e,5,", "measurement": "a,e,1,2"}),
    "the model lacks it": (2, {"mapping": "rate,R.r"}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_done_is_refused_by_name(message):
    version, tables = REFUSED[message]
    with pytest.raises(wardian.InputError, match=message):
        evaluated(version, **tables)
