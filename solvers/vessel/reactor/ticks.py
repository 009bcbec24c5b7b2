"""Takes a reactor from tick to tick. Steps end at a tick only where what drives it changes.

The latest step may reach beyond the present. Nothing looks ahead in a series, so nothing depends
on how ticks are batched, or on whether a value was set while running.
"""

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.numerics.integration.stepper import BEGAN, NEXT_STEP, REACHED, STEPS, take_step
from wardian.solvers.numerics.summation import REMAINDER, VALUE, accumulate
from wardian.solvers.vessel.config import COLDEST, HOTTEST
from wardian.solvers.vessel.events import draft_events
from wardian.solvers.vessel.reactor.books import (
    BEHIND,
    NOW,
    WORK_DONE,
    Course,
    begin,
    copy,
    read_state,
)
from wardian.solvers.vessel.reactor.equations import EQUATIONS
from wardian.solvers.vessel.reactor.survey import survey_step
from wardian.solvers.vessel.state import (
    EVENTS,
    NO_TEMPERATURE,
    NOBODY,
    OK,
    OVERDRAWN,
    STUCK,
    Model,
    add_heat,
    check_ranges,
)
from wardian.solvers.vessel.thermo import GAS_CONSTANT, energy_and_capacity, update_energies

_MOST_STEPS_IN_A_TICK = 200_000
_LONGEST_IN_AGES = 4
"""A step's length, over the time that has passed since the contents were mixed."""
_SHORTEST_IN_TIMES = 1e-12
"""So late in a run that a first step would be lost to rounding, it is this share of the time."""
_LONGEST_FIRST_STEP = 1e-6
"""In s. Radicals that grow below `atol` show no error, and a long step would damp them out."""
_STRAYING = 10
"""How many tolerances below 0 the steps' error alone may take an amount."""


@kernel
def take_ticks(
    course: Course,
    first: int,
    heat: Floats,
    outside: Floats,
    volume: Floats,
    drafts: Array,
    places: Ints,
    noted: Floats,
) -> int:
    """Returns the ticks taken. After a refusal, the course is left in the middle of one.

    Each tick's row of `noted` gets what the whole state then holds at `places`.
    """
    model = course.problem.model
    report, spare = model.report, 2 * len(model.state.extents)
    taken, ending, recorded = 0, OK, 0
    while taken < len(heat) and ending == OK and recorded + spare <= len(drafts):
        tick = first + taken
        copy(course.before.whole, model.state.whole)
        ending, changed = _meet_surroundings(
            course, tick, heat[taken], outside[taken], volume[taken]
        )
        if ending == OK:
            ending = _reach(course, tick, changed)
        if ending != OK:
            break
        if course.problem.design.moves:
            course.progress.volume = volume[taken]
        report.trace = course.problem.drive.trace
        drafted = draft_events(model, course.before, tick, drafts[recorded:])
        if drafted > model.setup.event_capacity:
            ending, report.value = EVENTS, drafted
        else:
            for column in range(len(places)):
                noted[taken, column] = model.state.whole[places[column]]
            taken, recorded = taken + 1, recorded + drafted
    if ending == OK:
        _survey_up_to(course, (first + taken - 1) * model.setup.seconds)
    report.ending, report.events = ending, recorded
    return taken


@inlined
def _meet_surroundings(
    course: Course, tick: int, heat: float, outside: float, volume: float
) -> tuple[int, bool]:
    """Restart if the tick is driven otherwise than the last, which is then likely to recur."""
    problem, progress = course.problem, course.progress
    model, drive = problem.model, problem.drive
    books, setup, time = model.state.books[0], model.setup, (tick - 1) * model.setup.seconds
    exchanged = setup.conductance * (outside - books.temperature)
    jumps = setup.isothermal != 0 and outside != books.temperature
    to_get_there, work = _warming_to(course, outside) if jumps or exchanged else (0.0, 0.0)
    heat += min(max(exchanged, min(to_get_there, 0.0)), max(to_get_there, 0.0))
    heat = 0.0 if setup.isothermal else heat
    swept = volume - progress.volume if problem.design.moves else 0.0
    if not (jumps or swept or drive.swept or heat != drive.heat or progress.disturbed):
        return OK, False
    _survey_up_to(course, time)
    if jumps:
        add_heat(books, to_get_there)
        accumulate(books.energy, work)
        accumulate(course.flows[WORK_DONE], work)
        books.temperature = outside
    drive.heat, drive.swept = heat, swept
    begin(course, time)
    return _check_ranges(
        model
    ) if jumps else OK, time > progress.mixed_at or swept != 0 or exchanged != 0


@kernel
def _warming_to(course: Course, temperature: float) -> tuple[float, float]:
    """The heat and the work that would take the contents there."""
    matter, state = course.problem.model.matter, course.problem.model.state
    now, work = state.books[0].temperature, 0.0
    update_energies(matter.substances, matter.pieces, now)
    here, _ = energy_and_capacity(matter.substances, state.amounts)
    update_energies(matter.substances, matter.pieces, temperature)
    there, _ = energy_and_capacity(matter.substances, state.amounts)
    if course.problem.design.holds_pressure:
        for index in range(len(state.amounts)):
            work -= state.amounts[index, VALUE] * GAS_CONSTANT * (temperature - now)
    return (there - here) - work, work


@out_of_line
def _reach(course: Course, tick: int, stops_there: bool) -> int:
    problem, stepper, progress = course.problem, course.stepper, course.progress
    model, clock, seconds = problem.model, stepper.clock, problem.model.setup.seconds
    books, end, steps = model.state.books[0], tick * seconds, 0
    while clock[REACHED] < end:
        if progress.unsurveyed:
            survey_step(problem, stepper, 1.0, course.point, course.surveys[BEHIND])
            progress.unsurveyed, reached = 0.0, problem.latest.temperature
            if clock[REACHED] > (tick - 1) * seconds and _needs_checking(model, reached):
                read_state(course, clock[REACHED])
                if _check_ranges(model) != OK:
                    return _check_ranges(model)
            problem.drive.temperature = reached
        stepper.system.cancels[0] = _turns_over(course)
        age = max(clock[REACHED] - progress.mixed_at, _SHORTEST_IN_TIMES * clock[REACHED])
        longest = max(min(seconds, _LONGEST_FIRST_STEP), _LONGEST_IN_AGES * age)
        limit, counted = end if stops_there else clock[REACHED] + longest, clock[STEPS]
        problem.latest.is_kept, steps = 0.0, steps + 1
        if steps > _MOST_STEPS_IN_A_TICK or not take_step(EQUATIONS, problem, stepper, limit, end):
            model.report.value = clock[REACHED] - (tick - 1) * seconds
            has_room = 1.01 * COLDEST < problem.drive.temperature < 0.99 * HOTTEST
            return STUCK if has_room else NO_TEMPERATURE
        progress.unsurveyed = clock[STEPS] - counted
    read_state(course, end)
    if len(model.kinetics.negated) and _is_overdrawn(course):
        model.report.value = books.temperature
        return OVERDRAWN
    books.substeps, books.implicit_ticks = steps, books.implicit_ticks + 1
    held, gained, before = 0.0, 0.0, course.before.amounts
    for index in range(len(before)):
        molar_mass = model.matter.substances[index].molar_mass
        held += molar_mass * before[index, VALUE]
        gained += molar_mass * (model.state.amounts[index, VALUE] - before[index, VALUE])
    books.mass_drift = gained / held
    return _check_ranges(model) if books.temperature > 0 else NO_TEMPERATURE


@kernel
def _is_overdrawn(course: Course) -> bool:
    """Whether the state that was read last had an amount further below 0 than error explains."""
    setup, trace, lowest = course.problem.model.setup, course.problem.drive.trace, 0.0
    for index in range(len(course.unclipped)):
        lowest = min(lowest, course.unclipped[index, VALUE])
    return bool(lowest < -_STRAYING * trace * (1.0 + setup.rtol / setup.atol))


@kernel
def _turns_over(course: Course) -> bool:
    """Whether in the next step a reaction would move more than there is, as others undo it."""
    problem, stepper, fastest = course.problem, course.stepper, 0.0
    for index in range(len(problem.model.state.extents)):
        fastest = max(fastest, abs(stepper.system.rates[0, index]))
    moles = problem.drive.trace / problem.model.setup.atol
    return bool(fastest * stepper.clock[NEXT_STEP] > moles)


@inlined
def _needs_checking(model: Model, temperature: float) -> bool:
    within = model.setup.coolest <= temperature <= model.setup.warmest
    return not (within or model.report.extrapolated != NOBODY)


@kernel
def _check_ranges(model: Model) -> int:
    if not _needs_checking(model, model.state.books[0].temperature):
        return OK
    model.report.rates_are_current = 0
    return check_ranges(model)


@kernel
def _survey_up_to(course: Course, time: float) -> None:
    surveys, clock = course.surveys, course.stepper.clock
    surveys[NOW] = surveys[BEHIND]
    if course.progress.unsurveyed:
        share = 1.0
        if time < clock[REACHED]:
            share = (time - clock[BEGAN]) / (clock[REACHED] - clock[BEGAN])
        survey_step(course.problem, course.stepper, share, course.point, surveys[NOW])
    surveys[NOW].steepest_time = min(max(surveys[NOW].steepest_time, 0.0), time)
    released = course.problem.model.state.books[0].reaction_heat
    earlier = course.origin.books[0].reaction_heat
    released[VALUE], released[REMAINDER] = earlier[VALUE], earlier[REMAINDER]
    accumulate(released, surveys[NOW].released)
