"""Enumerates the library of modules for a set of example inputs.

A module is a few ordinary genes that compute one register by local rules: a scan along a line, a
count of neighbours, or a flood through a region. Templates are applied to the input, and then to
the results of other modules, cheapest first. A module is dropped if its values on the examples are
constant, or equal to those of a cheaper one. The targets play no part.

In a template, r0 or c0 is the result, r2, c2 and r3 are arguments, and the rest are scratch.
Genes are separated by "|", and begin with their rotation count. Templates are written for the
north, and are turned to the east for grids of one row.
"""

import functools
import heapq
import itertools
from collections.abc import Iterable
from typing import Literal, NamedTuple

from islands._native.cells.library import FeatureSet, ModuleLibrary
from islands.genomes.cells.layout import INPUT, MAX_COLOURS, Gene, Instruction
from islands.genomes.cells.syntax import Limits, parse_instruction
from islands.problems.grids import streams

# No module, with its arguments, is longer than this many bits.
MAX_COST = 20
# In site-steps. It cuts the library short only on grids beyond about 40 × 40.
MAX_LIBRARY_WORK = 6 * 10**9
# The columns of the library's matrix, by (is_directed, is_colour). Each is whole chunks.
COLUMN_LIMITS = {(True, True): 191, (True, False): 320, (False, True): 191, (False, False): 576}
TEMPLATE_LIMITS = Limits(messages=0, registers=5, colour_registers=5, colours=MAX_COLOURS)
NORTH = 1

# What a numeric module measures, where that decides which templates suit it.
Role = Literal[
    "", "count", "nearest", "gap", "extent", "edge", "run", "length", "area", "region", "global"
]


class Feature(NamedTuple):
    """A module that is in the library."""

    variable: int
    is_colour: bool
    is_directed: bool
    # Whether its values never fall during development, so that a maximum of them is final.
    is_monotone: bool
    role: Role
    arguments: tuple["Feature", ...]
    # Of itself and its arguments.
    total_cost: float
    # The test that the cell to the north is part of the same run or region, if it has one.
    link: str


class Predicate(NamedTuple):
    """Tests of one site. "@" stands for the prefix that names that site."""

    tests: str
    cost: float
    arguments: tuple[Feature, ...] = ()
    # Whether it never ceases to hold during development: at the cell itself, and at a neighbour.
    is_monotone: bool = True
    is_monotone_nearby: bool = True
    # Whether it holds for one colour only.
    is_literal: bool = False


class Candidate(NamedTuple):
    total_cost: float
    serial: int
    # Empty for the argument's value at a neighbour, which needs no gene.
    template: str
    cost: float
    is_monotone: bool
    role: Role
    arguments: tuple[Feature, ...]
    link: str


class LibraryBuilder:
    """Fills a library with the modules that are informative on a feature set's inputs."""

    def __init__(
        self, features: FeatureSet, literal_costs: dict[int, float], is_one_row: bool
    ) -> None:
        """`literal_costs` has the input colours that modules may name, the background first."""
        self.features = features
        self.literal_costs = literal_costs
        self.is_one_row = is_one_row
        self.background = next(iter(literal_costs))
        self.foreground = (
            f"unless @input is empty; unless @input is {self.background % MAX_COLOURS}"
        )
        self.queue: list[Candidate] = []
        self.free_columns = dict(COLUMN_LIMITS)
        self.serials = itertools.count()
        # How regions are connected: a rotation count, a test of the link to the north, and a cost.
        same, solid = (
            "if north.input is input",
            f"{self._format_tests('')}; {self._format_tests('north.')}",
        )
        self.connections = [(4, same, 0.0), (8, solid, 0.5), *[(8, same, 0.5)] * (not is_one_row)]

    def build_library(self, library: ModuleLibrary, site_steps: int) -> None:
        """`site_steps` bounds the development of one module, and so how many are tried."""
        remaining_trials = MAX_LIBRARY_WORK // site_steps
        columns: dict[bool, list[tuple[int, int, int]]] = {
            False: [(INPUT, 0, 0)],
            True: [(INPUT, 0, NORTH)],
        }
        self._enqueue_input_modules()
        while self.queue and remaining_trials:
            candidate = heapq.heappop(self.queue)
            template, arguments = candidate.template, candidate.arguments
            is_directed, is_colour = column_type = get_column_type(template, arguments)
            if not self.free_columns[column_type]:
                continue
            genes = compile_template(template, self.is_one_row)
            remaining_trials -= 1
            if not template:
                columns[True].append((arguments[0].variable, 0, NORTH))
            elif variable := self.features.add_module(
                genes, is_colour, is_directed, [item.variable for item in arguments], candidate.cost
            ):
                columns[is_directed].append((variable, NORTH * is_directed, 0))
                self._enqueue_derived_modules(
                    Feature(
                        variable,
                        is_colour,
                        is_directed,
                        candidate.is_monotone,
                        candidate.role,
                        arguments,
                        candidate.total_cost,
                        candidate.link,
                    )
                )
            else:
                continue
            self.free_columns[column_type] -= 1
        library.set_columns(columns[False], columns[True])

    def _format_tests(self, prefix: str, tests: str = "") -> str:
        return (tests or self.foreground).replace("@", prefix)

    def _enqueue_module(
        self,
        template: str,
        cost: float,
        arguments: tuple[Feature, ...] = (),
        is_monotone: bool = False,
        role: Role = "",
        link: str = "",
    ) -> None:
        # A module's first argument depends on its second, and so costs more.
        total_cost = cost + (arguments[0].total_cost if arguments else 0)
        if total_cost <= MAX_COST and self.free_columns[get_column_type(template, arguments)]:
            serial = next(self.serials)
            candidate = Candidate(
                total_cost, serial, template, cost, is_monotone, role, arguments, link
            )
            heapq.heappush(self.queue, candidate)

    def _enqueue_input_modules(self) -> None:
        enqueue, solid = self._enqueue_module, self._format_tests("north.")
        self._enqueue_predicate_modules(Predicate(self.foreground, 0))
        for colour, cost in self.literal_costs.items():
            name, is_background = colour % MAX_COLOURS, colour == self.background
            cost = 1 if is_background else 0.6 * cost
            self._enqueue_predicate_modules(
                Predicate(f"if @input is {name}", cost, is_literal=True)
            )
            if not is_background:
                tests = f"{self.foreground}; unless @input is {name}"
                self._enqueue_predicate_modules(Predicate(tests, 1 + cost))
        # The colours two sites away, after the next change, at the edge and at the object's end.
        carry, inside = "c0[north] = north.c0[north]", "unless north.input is empty"
        differs = "unless north.input is input"
        enqueue("8: c1[north] = north.input; c0[north] = north.c1[north]", 2, is_monotone=True)
        enqueue("8: c1[north] = north.input; c0[north] = north.c1[northeast]", 4)
        enqueue(f"8: {carry}; {differs}; c0[north] = north.input", 3)
        enqueue(f"8: c0[north] = input; {inside}; {carry}", 3.5)
        enqueue(f"8: c0[north] = input; {solid}; {carry}", 4)
        # The distances to the edge, to the end of the run and of the object, and the changes.
        count = "r0[north] = north.r0[north] + 1"
        enqueue(f"8: {inside}; {count}", 3, is_monotone=True, role="edge")
        for link, cost in (("if north.input is input", 2.5), (solid, 3.5)):
            enqueue(f"8: {link}; {count}", cost, is_monotone=True, role="run", link=link)
        enqueue(f"8: r0[north] = north.r0[north]; {differs}; {inside}; r0[north] += 1", 4, (), True)
        for distance in range(3, 7):
            enqueue(streams.create_shift_template(distance), 2 + 0.7 * distance)
        enqueue(streams.OWN_COLOUR_COUNT, 3.5, is_monotone=True)
        enqueue(streams.OWN_COLOUR_DISTANCE, 5, is_monotone=True)
        for rotations in (4, 8):
            enqueue(f"1: r0 = 0 | {rotations}: if north.input is input; r0 += 1", 2.5, (), True)
        for rotations, link, cost in self.connections:
            flood = f"{rotations}: {link}; r0 max= north.r0"
            enqueue(f"{rotations}: if north.input is empty; r0 = 1 | {flood}", 3 + cost, (), True)

    def _enqueue_for_predicate(
        self,
        predicate: Predicate,
        template: str,
        cost: float,
        is_monotone: bool = False,
        role: Role = "",
    ) -> None:
        """Only a predicate on the input gives its modules a role."""
        arguments = predicate.arguments
        role = "" if arguments else role
        self._enqueue_module(template, cost + predicate.cost, arguments, is_monotone, role)

    def _enqueue_predicate_modules(self, predicate: Predicate) -> None:
        enqueue = functools.partial(self._enqueue_for_predicate, predicate)
        here, there = (
            self._format_tests("", predicate.tests),
            self._format_tests("north.", predicate.tests),
        )
        is_input_test, is_monotone = not predicate.arguments, predicate.is_monotone_nearby
        # Along a line: the nearest such site's colour, their count, and the distance to the
        # nearest.
        if not predicate.is_literal:
            enqueue(f"8: c0[north] = north.c0[north]; {there}; c0[north] = north.input", 3)
        enqueue(f"8: r0[north] = north.r0[north]; {there}; r0[north] += 1", 3, is_monotone, "count")
        enqueue(
            "8: r0[north] = 0; if north.r0[north] >= 1; r0[north] = north.r0[north] + 1 | "
            f"8: {there}; r0[north] = 1",
            4,
            is_input_test,
            "nearest",
        )
        if is_input_test:
            # The distance to such a site or the edge, and to the farthest row that has such a site.
            gap = f"8: r0[north] = north.r0[north] + 1; {there}; r0[north] = 1"
            enqueue(gap, 4, True, "gap")
            enqueue(
                f"4: {here}; r1[north] max= 999 | "
                "4: if north.r1[north] >= 1; r1[north] max= north.r1[north] + 1 | "
                "4: r1[north] max= south.r1[north] - 1; r1[north] max= east.r1[north]; "
                "r1[north] max= west.r1[north]; r0[north] = r1[north] - 999",
                4.5,
                role="extent",
            )
        else:
            enqueue(f"8: r0[north] = 0; {there}; r0[north] = 1", 2, is_monotone)
        for rotations in (4, 8):
            enqueue(f"1: r0 = 0 | {rotations}: {there}; r0 += 1", 3, is_monotone)
        # Over the whole grid: whether there is such a site, or else its colour.
        if predicate.is_literal:
            enqueue(f"1: {here}; r0 = 1 | 4: r0 max= north.r0", 5, True)
        elif predicate.is_monotone:
            enqueue(f"1: {here}; c0 max= input | 4: c0 max= north.c0", 4)
        else:
            enqueue(
                f"4: c1[north] = north.c1[north]; c1[north] max= east.c1[north]; {here}; "
                "c1[north] = input | 1: c0 = empty | 4: c0 max= c1[north]",
                4,
            )
        if predicate.is_monotone:
            self._enqueue_flood_modules(predicate, here, there)

    def _enqueue_flood_modules(self, predicate: Predicate, here: str, there: str) -> None:
        enqueue = functools.partial(self._enqueue_for_predicate, predicate)
        is_input_test = not predicate.arguments
        for rotations in (4, 8):
            # The distance to the nearest such site, and its colour.
            source = f"1: {here}; r1 = 999"
            enqueue(f"{source} | {rotations}: r1 max= north.r1 - 1 | 1: r0 = 999; r0 -= r1", 5)
            if not (predicate.is_literal or self.is_one_row):
                nearer = "if north.r1 > r1 + 1; r1 = north.r1 - 1; c0 = north.c0"
                enqueue(f"{source}; c0 = input | {rotations}: {nearer}", 5)
        # The sites that are reached by growing wherever enough neighbours have been reached.
        for rotations, count in ((4, 2), (4, 3), (8, 3)) * (not self.is_one_row):
            growth = f"1: r1 = 0 | {rotations}: r1 += north.r0 | 1: if r1 >= {count}; r0 = 1"
            enqueue(f"1: {here}; r0 = 1 | {growth}", 5, True)
            for colour, cost in self.literal_costs.items() if is_input_test else ():
                medium = f"if input is {colour % MAX_COLOURS}; if r1 >="
                enqueue(f"1: {here}; r0 = 1 | {growth.replace('if r1 >=', medium)}", 6 + cost, True)
        # Whether a region contains or touches such a site, and that site's colour.
        for rotations, link, cost in self.connections:
            flood, colour_flood = (f"{rotations}: {link}; {x}0 max= north.{x}0" for x in "rc")
            if not (is_input_test and "north.input is input" in link):
                enqueue(f"1: {here}; r0 = 1 | {flood}", 3 + cost, True)
            if is_input_test:
                enqueue(f"{rotations}: {there}; r0 = 1 | {flood}", 3.5 + cost, True)
            if not (is_input_test or predicate.is_literal):
                enqueue(f"1: {here}; c0 max= input | {colour_flood}", 4 + cost)
            if predicate.is_monotone_nearby and not predicate.is_literal:
                touch = f"{there}; unless north.input is input; c0 max= north.input"
                enqueue(f"{rotations}: {touch} | {colour_flood}", 4 + cost)

    def _enqueue_derived_modules(self, feature: Feature) -> None:
        arguments, solid = (feature,), self._format_tests("north.")
        name = "c" if feature.is_colour else "r"
        value = f"{name}2[north]" if feature.is_directed else f"{name}2"
        carry = f"8: {name}0[north] = north.{name}0[north]"
        if not feature.is_directed:
            self._enqueue_module("", 2.5, arguments)
        # The value at the nearest object.
        is_cheap = feature.is_colour and feature.is_directed
        self._enqueue_module(
            f"{carry}; {solid}; {name}0[north] = north.{value}", 4 - is_cheap, arguments
        )
        if not feature.is_colour:
            self._enqueue_reductions(feature, value)
            self._enqueue_stream_modules(feature)
        elif feature.is_directed:
            self._enqueue_module(f"8: c0[north] = north.{value}", 2.5, arguments)
            beyond = f"unless north.input is input; c0[north] = north.{value}"
            self._enqueue_module(f"{carry}; {beyond}", 3, arguments)
            if not self.is_one_row:
                to_edge = "unless north.input is empty; c0[north] = north.c0[north]"
                self._enqueue_module(f"8: c0[north] = c2[east]; {to_edge}", 3.5, arguments)
                self._enqueue_module(f"{carry}; {solid}; c0[north] = north.c2[east]", 5, arguments)

    def _enqueue_stream_modules(self, feature: Feature) -> None:
        arguments, background = (feature,), self.background % MAX_COLOURS
        for code, cost in streams.DERIVED_DISTANCES.get(feature.role, ()):
            self._enqueue_module(streams.create_gather_template(code), cost, arguments)
        if feature.role in ("count", "length"):
            distance = "r2[south]" if feature.is_directed else "r2"
            self._enqueue_module(
                streams.create_scatter_template(distance, background), 3, arguments
            )

    def _enqueue_reductions(self, feature: Feature, value: str) -> None:
        def enqueue(template: str, cost: float, role: Role = "") -> None:
            self._enqueue_module(
                template, cost, (feature,), feature.is_monotone, role, feature.link
            )

        role, each = feature.role, 4 if feature.is_directed else 1
        if feature.is_directed:
            # Over both ways of a line, and over the directions.
            own = " + 1" * (role == "run")
            length = f"8: r0[north] = r2[north]{own}; r0[north] += r2[south]"
            enqueue(length, 2 - (role == "run"), "length" if role == "run" else "")
            enqueue("1: r0 = 0 | 4: r0 max= r2[north]", 2.5, "length" if role == "length" else "")
            enqueue("1: r0 = 9999 | 4: r0 min= r2[north]", 2.5)
            enqueue("1: r0 = 0 | 4: if r2[north] >= 1; r0 += 1", 3)
            if not self.is_one_row:
                enqueue("1: r0 = 0 | 4: r0 += r2[north]", 3)
            if role == "length" and not self.is_one_row:
                enqueue(
                    f"4: {feature.link}; r1[north] = north.r1[north]; r1[north] += "
                    "north.r2[east] | "
                    "4: r0[north] = r1[north]; r0[north] += r1[south]; r0[north] += r2[east]",
                    0.5,
                    "area",
                )
        # Over a region, and over all objects.
        for rotations, link, cost in self.connections if feature.is_monotone else ():
            if role not in ("region", "global"):
                flood = f"{each}: r0 max= {value} | {rotations}: {link}; r0 max= north.r0"
                enqueue(flood, cost + (0.5 if role == "area" else 3), "region")
            if feature.is_directed and not self.is_one_row and (rotations == 4 or "unless" in link):
                sides = ("north", "east", "south", "west")
                flood = "; ".join(f"r0[{side}] max= north.r0[{side}]" for side in sides)
                enqueue(f"4: r0[north] max= r2[north] | 4: {link}; {flood}", 4 + cost)
        if role != "global":
            self._enqueue_global_modules(feature, value, 2 if role in ("region", "length") else 4)
        if not feature.is_directed:
            for predicate in self._list_extreme_predicates(feature):
                self._enqueue_predicate_modules(predicate)

    def _enqueue_global_modules(self, feature: Feature, value: str, cost: float) -> None:
        arguments, solid = (feature,), self._format_tests("")
        if feature.is_monotone:
            flood = (
                f"{4 if feature.is_directed else 1}: {solid}; r0 max= {value} | 4: r0 max= north.r0"
            )
            self._enqueue_module(flood, cost, arguments, True, "global")
        if not feature.is_directed:
            # Each quadrant is scanned afresh in every step, so no early value persists.
            for operator, start, extra in (("min=", 9999, 0.5), ("max=", 0, 0))[
                : 2 - feature.is_monotone
            ]:
                scans = " | ".join(
                    f"4: unless {side}.input is empty; r1[north] {operator} {side}.r1[north]"
                    for side in ("north", "east")
                )
                self._enqueue_module(
                    f"4: r1[north] = {start}; {solid}; r1[north] = r2 | {scans} | "
                    f"1: r0 = {start} | 4: r0 {operator} r1[north]",
                    cost + extra,
                    arguments,
                    role="global",
                )

    def _list_extreme_predicates(self, feature: Feature) -> Iterable[Predicate]:
        """Return tests for the objects' sites where a module has its least or greatest value."""
        if feature.role == "global":
            (argument,) = feature.arguments
            tests = f"{self.foreground}; if @r2 == @r3"
            return [Predicate(tests, 1, (feature, argument), False, False)] * (
                not argument.is_directed
            )
        low, high = self.features.find_range(feature.variable, self.background)
        is_constant = not feature.arguments and feature.total_cost <= 3 and feature.is_monotone
        return [
            Predicate(
                f"{self.foreground}; if @r2 == {value}",
                2 + 0.75 * abs(value).bit_length(),
                (feature,),
                feature.is_monotone and (value == high or is_constant),
                feature.is_monotone and (value == high or (is_constant and value > 0)),
            )
            for value in (low, high) * (low < high)
        ]


def get_column_type(template: str, arguments: tuple[Feature, ...]) -> tuple[bool, bool]:
    """Return whether a result is directed, and is a colour. The last instruction writes it."""
    if not template:
        return True, arguments[0].is_colour
    start = max(template.rfind("; "), template.rfind(": ")) + 2
    result = _parse_template_instruction(template[start:]).a
    return bool(result.slot), result.holds_colour


@functools.cache
def compile_template(template: str, is_one_row: bool) -> bytes:
    """Return a template's packed genes."""
    genes = []
    for gene_text in filter(None, template.split("|")):
        rotations, _, code_text = gene_text.partition(":")
        code = tuple(_parse_template_instruction(part.strip()) for part in code_text.split(";"))
        gene = Gene(0, code=code, symmetry=int(rotations).bit_length() - 1)
        if is_one_row and gene.symmetry:
            # The second of four rotations faces east, and only east and west are left.
            gene = gene._replace(code=gene._replace(symmetry=2).expand_copy(1), symmetry=1)
        genes.append(gene)
    return b"".join(gene.to_bytes() for gene in genes)


@functools.cache
def _parse_template_instruction(text: str) -> Instruction:
    return parse_instruction(text, TEMPLATE_LIMITS)
