"""The text of small SBML models."""

import libsbml


def math(formula):
    return libsbml.writeMathMLToString(libsbml.parseL3Formula(formula)).partition("?>")[2]


def compartment(size=2, constant="true"):
    return f'<compartment id="cell" size="{size}" constant="{constant}"/>'


def species(name, start='initialConcentration="3"', amount="false", boundary="false"):
    return (
        f'<species id="{name}" compartment="cell" {start} hasOnlySubstanceUnits="{amount}" '
        f'boundaryCondition="{boundary}" constant="false"/>'
    )


def parameter(name, value, constant="true"):
    return f'<parameter id="{name}" value="{value}" constant="{constant}"/>'


def sets(kind, name, formula):
    target = "symbol" if kind == "initialAssignment" else "variable"
    return f'<{kind} {target}="{name}">{math(formula)}</{kind}>'


def reaction(rate="cell * k * A", local="", product='constant="true"'):
    return f"""<reaction id="R" reversible="false">
    <listOfReactants><speciesReference species="A" stoichiometry="1" constant="true"/>
    </listOfReactants>
    <listOfProducts><speciesReference species="B" stoichiometry="2" {product}/></listOfProducts>
    <kineticLaw>{math(rate)}<listOfLocalParameters>{local}</listOfLocalParameters></kineticLaw>
    </reaction>"""


def event(when, extra="", at_start="true", early="true", **values):
    assignments = "".join(sets("eventAssignment", *each) for each in values.items())
    return f"""<event useValuesFromTriggerTime="{early}">
    <trigger initialValue="{at_start}" persistent="true">{math(when)}</trigger>{extra}
    <listOfEventAssignments>{assignments}</listOfEventAssignments></event>"""


def model(**lists):
    """A -> 2 B at first order, unless `lists` says otherwise."""
    lists = {
        "Compartments": compartment(),
        "Species": species("A") + species("B", 'initialAmount="0"'),
        "Parameters": parameter("k", 0.5),
        "Reactions": reaction(),
    } | lists
    body = "\n".join(f"<listOf{name}>{rows}</listOf{name}>" for name, rows in lists.items())
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2"><model>
<notes><p xmlns="http://www.w3.org/1999/xhtml">µ and
more</p></notes>{body}</model></sbml>"""
