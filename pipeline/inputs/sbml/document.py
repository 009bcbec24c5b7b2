"""An SBML file as plain data, which `solvers/network/sbml` gives its meaning."""

import contextlib
import functools
import importlib
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wardian.pipeline.inputs.sbml.composition import file_beside, flatten
from wardian.pipeline.inputs.sbml.mathml import Formula, Formulas, Unreadable, unsupported
from wardian.pipeline.inputs.sbml.screening import screened
from wardian.solvers.values.errors import NO_VALUE, bad_input

MOST_BYTES = 100_000_000
# Faults of form that leave the meaning plain, and that libSBML reads past.
_HARMLESS = (
    *("EmptyListElement", "EmptyListInReaction", "EmptyListInKineticLaw", "EmptyListOfUnits"),
    *("IncorrectOrderInModel", "IncorrectOrderInReaction", "IncorrectOrderInKineticLaw"),
    *("IncorrectOrderInEvent", "InvalidMetaidSyntax", "InvalidUnitIdSyntax"),
)


def read_sbml(key: str, path: Path) -> str:
    """The model as JSON, with those that it takes from other files."""
    try:
        importlib.import_module("libsbml")
    except ImportError:
        remedy = "needs python-libsbml; install it with: pip install 'wardian[sbml]'"
        raise bad_input(key, NO_VALUE, remedy) from None
    try:
        return _converted(_texts(path))
    except Unreadable as error:
        raise bad_input(key, str(path), str(error)) from None


def _texts(path: Path) -> tuple[tuple[Path, str], ...]:
    """Of the file, and then of each that it draws on."""
    files, texts, room = [path.absolute().parent.resolve() / path.name], [], MOST_BYTES
    for file in files:
        with _blaming(file, files[0]):
            try:
                with file.open("rb") as stream:
                    source = stream.read(room + 1)
            except OSError as error:
                raise Unreadable(f"cannot be read: {error.strerror}") from None
            if (room := room - len(source)) < 0:
                raise Unreadable(f"is larger than {MOST_BYTES // 10**6} MB; use a smaller model")
            text, sources = screened(source)
            texts.append((file, text))
            named = dict.fromkeys(file_beside(file, *each) for each in sources)
            files += [each for each in named if each not in files]
    return tuple(texts)


@contextlib.contextmanager
def _blaming(file: Path, main: Path) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        if file == main:
            raise
        raise Unreadable(f"takes a model from {file.name}, which {error}") from None


@functools.lru_cache(maxsize=2)
def _converted(texts: tuple[tuple[Path, str], ...]) -> str:
    libsbml = importlib.import_module("libsbml")
    documents, main = {}, texts[0][0]
    for file, text in texts:
        with _blaming(file, main):
            documents[file] = document = libsbml.readSBMLFromString(text)
            if document.getLevel() == 1:
                raise Unreadable(
                    "is SBML Level 1, which is not supported; export it as Level 2 or 3"
                )
            _require_valid(libsbml, document)
            if document.getModel() is None:
                raise Unreadable("holds no model; name a file that does")
    document = documents[main]
    try:
        if document.getLevel() > 2 and document.isPackageEnabled("comp"):
            is_flat = flatten(libsbml, documents)
            _require_valid(libsbml, document)
            if not is_flat:
                raise Unreadable("cannot be flattened; check what its submodels replace and delete")
        model = document.getModel()
        data = _Model(model, Formulas(libsbml, model)).data()
    except Unreadable as error:
        others = ", ".join(file.name for file, _ in texts[1:])
        raise Unreadable(f"{error} (it includes {others})" if others else error) from None
    return json.dumps(data | ({"time_unit": unit} if (unit := _time_unit(model)) else {}))


def _require_valid(libsbml: Any, document: Any) -> None:
    harmless = {getattr(libsbml, name) for name in _HARMLESS}
    # This one only says that others follow.
    harmless.add(libsbml.CompModelFlatteningFailed)
    for error in map(document.getError, range(document.getNumErrors())):
        if (error.isError() or error.isFatal()) and error.getErrorId() not in harmless:
            # A message gives the rule, where it is written down, and then the particulars.
            last = error.getMessage().strip().rpartition("\n")[2].strip()
            raise Unreadable(
                f"is not valid SBML; fix line {error.getLine()}: "
                f"{error.getShortMessage()}. {'' if last.startswith('Reference') else last}"
            )


def _time_unit(model: Any) -> float | None:
    """In seconds. Level 3 names it in `timeUnits`, and Level 2 redefines `time`."""
    name = model.getTimeUnits() if model.getLevel() > 2 else "time"
    if (definition := model.getUnitDefinition(name)) is None:
        return 1.0 if name == "second" else None
    units = list(definition.getListOfUnits())
    if len(units) != 1 or not units[0].isSecond() or units[0].getExponentAsDouble() != 1:
        return None
    seconds = float(units[0].getMultiplier()) * float(f"1e{units[0].getScale()}")
    return seconds if 0 < seconds < math.inf else None


class _Model:
    """Gathers the parts of a model. A rule or an assignment without a formula has no effect."""

    def __init__(self, model: Any, formulas: Formulas) -> None:
        self._model, self._formulas = model, formulas
        self._ids: set[str] = set()
        self._quantities: dict[str, Any] = {}
        self._locals: dict[str, float | None] = {}

    def data(self) -> dict[str, Any]:
        model = self._model
        for each in model.getListOfCompartments():
            self._quantity(each, each.getSize() if each.isSetSize() else None, each.getConstant())
        for each in model.getListOfParameters():
            self._quantity(each, each.getValue() if each.isSetValue() else None, each.getConstant())
        species = {self._id(each): self._species(each) for each in model.getListOfSpecies()}
        listed = list(model.getListOfReactions())
        reactions = {self._id(each): self._reaction(each) for each in listed}
        for each, reaction in zip(listed, reactions.values(), strict=True):
            reaction["rate"] = self._rate(each)
        rules = list(model.getListOfRules())
        for rule in rules:
            if rule.isAlgebraic() and rule.isSetMath():
                raise unsupported("an algebraic rule", rule.getLine())
        constraints = [(each, self._formulas.of(each)) for each in model.getListOfConstraints()]
        return {
            "quantities": self._quantities,
            "local_parameters": self._locals,
            "species": species,
            "reactions": reactions,
            "initial_assignments": self._by_target(model.getListOfInitialAssignments()),
            "assignment_rules": self._by_target(rule for rule in rules if rule.isAssignment()),
            "rate_rules": self._by_target(rule for rule in rules if rule.isRate()),
            "events": self._events(),
            "constraints": [[each.getLine(), holds] for each, holds in constraints if holds],
        }

    def _id(self, element: Any) -> str:
        name: str = element.getId()
        if name in self._ids:
            raise Unreadable(f"uses the id '{name}' again on line {element.getLine()}; rename one")
        self._ids.add(name)
        return name

    def _unused(self, name: str) -> str:
        while name in self._ids:
            name += "_"
        self._ids.add(name)
        return name

    def _quantity(self, element: Any, value: float | None, constant: bool) -> None:
        self._quantities[self._id(element)] = {"value": value, "constant": constant}

    def _species(self, species: Any) -> dict[str, Any]:
        compartment = self._model.getCompartment(species.getCompartment())
        if compartment is None:
            raise Unreadable(
                f"puts '{species.getId()}' in the compartment '{species.getCompartment()}'; "
                "define it"
            )
        is_point = compartment.getSpatialDimensionsAsDouble() == 0 and not (
            compartment.isSetSize()
            or self._model.getInitialAssignment(compartment.getId()) is not None
            or self._model.getRule(compartment.getId()) is not None
        )
        has_concentration = species.isSetInitialConcentration()
        return {
            "compartment": compartment.getId(),
            "amount": species.getInitialAmount() if species.isSetInitialAmount() else None,
            "concentration": species.getInitialConcentration() if has_concentration else None,
            "means_amount": species.getHasOnlySubstanceUnits() or is_point,
            "boundary": species.getBoundaryCondition(),
            "constant": species.getConstant(),
            "factor": species.getConversionFactor() or self._model.getConversionFactor() or None,
        }

    def _reaction(self, reaction: Any) -> dict[str, Any]:
        sides = (-1, reaction.getListOfReactants()), (1, reaction.getListOfProducts())
        terms = [
            [each.getSpecies(), sign, self._stoichiometry(each)]
            for sign, side in sides
            for each in side
        ]
        return {"terms": terms, "reversible": reaction.getReversible()}

    def _stoichiometry(self, reference: Any) -> Formula:
        is_level_2 = reference.getLevel() == 2
        formula = self._formulas.of(reference.getStoichiometryMath())
        value = None
        if is_level_2 or reference.isSetStoichiometry():
            value = reference.getStoichiometry() / reference.getDenominator()
        if reference.isSetId():
            self._quantity(reference, value, not is_level_2 and reference.getConstant())
            self._quantities[reference.getId()]["formula"] = formula
            return [reference.getId()]
        if formula is None and value is None:
            raise Unreadable(
                f"gives '{reference.getSpecies()}' no stoichiometry on line "
                f"{reference.getLine()}; give it one"
            )
        return formula or [value]

    def _rate(self, reaction: Any) -> Formula | None:
        if (law := reaction.getKineticLaw()) is None:
            return None
        names = {}
        for each in map(law.getParameter, range(law.getNumParameters())):
            if each.getId() in names:
                raise Unreadable(f"repeats '{each.getId()}' on line {each.getLine()}; remove one")
            name = self._unused(f"{reaction.getId()}_{each.getId()}")
            self._locals[name] = each.getValue() if each.isSetValue() else None
            names[each.getId()] = [name]
        return self._formulas.of(law, names)

    def _by_target(self, elements: Any) -> dict[str, Formula]:
        formulas = {}
        for each in elements:
            is_initial = each.getElementName() == "initialAssignment"
            target = each.getSymbol() if is_initial else each.getVariable()
            if formula := self._formulas.of(each):
                if target in formulas:
                    raise Unreadable(f"sets '{target}' again on line {each.getLine()}; remove one")
                formulas[target] = formula
        return formulas

    def _events(self) -> dict[str, Any]:
        events = {}
        for number, event in enumerate(self._model.getListOfEvents(), 1):
            name = self._unused(event.getId() or f"event_{number}")
            trigger, is_level_2 = event.getTrigger(), event.getLevel() == 2
            if condition := self._formulas.of(trigger):
                events[name] = {
                    "condition": condition,
                    "true_at_start": is_level_2 or trigger.getInitialValue(),
                    "persistent": is_level_2 or trigger.getPersistent(),
                    "values_from_trigger_time": event.getUseValuesFromTriggerTime(),
                    "assignments": self._by_target(event.getListOfEventAssignments()),
                }
                for key, part in (("delay", event.getDelay()), ("priority", event.getPriority())):
                    if formula := self._formulas.of(part):
                        events[name][key] = formula
        return events
