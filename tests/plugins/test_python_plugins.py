"""The plain-Python base classes, and the contract suite's ability to detect violations."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from simulation import run_simulated_replay
from support import run_cli_in_process

import islands
from islands._native.core.random import Random
from islands.config.experiment import load_experiment
from islands.genomes import create_kind
from islands.loading.components import ExperimentComponents
from islands.plugins import AskTellScheme
from islands.schemes.state_codec import StateCodec
from islands.testing import check_kind, check_problem, check_scheme

pytestmark = pytest.mark.usefixtures("examples")

STRATEGY_SOURCE = """
from dataclasses import dataclass
import numpy as np
from islands.plugins import AskTellScheme

@dataclass
class State:
    mean: np.ndarray
    step: float
    batch_size: int

class Strategy(AskTellScheme):
    island_state_type = State

    def create_island_state(self, island):
        return State(island.get_value(island.population[0]), 1.0, 3)

    def ask(self, island):
        state = island.state
        for _ in range(state.batch_size):
            value = state.mean + state.step * island.rng.uniform(-1, 1, len(state.mean))
            yield island.create_individual(value.clip(-5, 5))

    def tell(self, island, offspring):
        super().tell(island, offspring)
        best = max(offspring, key=lambda child: child.score)
        island.state = State(island.get_value(best), 0.9 * island.state.step, len(offspring) + 1)
"""


def write_subclass(module, base_class, *members):
    """Write a subclass of an example with the given one-line members, and return its reference."""
    body = "".join(f"    {member}\n" for member in members)
    header = f"import random\nfrom {module} import *\n"
    Path("variant.py").write_text(f"{header}class Variant({base_class}):\n{body}")
    return "variant.py:Variant"


def create_sections(scheme):
    return {"problem": {"name": "onemax"}, "search": {"scheme": scheme, "population": 6}}


def create_components(scheme):
    settings = {"search.scheme": scheme, "search.population": 6}
    return ExperimentComponents(load_experiment("onemax").apply_overrides(settings))


@pytest.mark.parametrize("scheme", ["default", "generational", "steady-state", "ooops", "random"])
def test_python_kind_and_problem_work_with_builtin_scheme(scheme):
    search = {"scheme": scheme, "population": 10}
    run = islands.run("salesman.toml", search=search, islands=2, seed=1, out="run")
    assert sorted(run.phenotype) == list(range(8))
    # The optimum is 8, and the mean of a random tour is 14.
    assert 8 <= run.best.score < 11
    assert run_simulated_replay("run", ranks=2).digest == run.status.digest


@pytest.mark.parametrize("experiment", ["self-repair", "parity", "order"])
def test_scheme_class_passed_from_python_varies_builtin_kind(experiment):
    class EveryOperator(AskTellScheme):
        def ask(self, island):
            first, second = (island.population[i] for i in island.rng.choice(5, 2))
            yield from map(island.create_mutant, island.create_recombinants(first, second))
            yield island.create_random_individual()
            yield island.create_individual(island.get_value(first), parent=first)
            yield second

    search = {"scheme": EveryOperator, "population": 5}
    with islands.run(experiment, search=search, evaluations=400, islands=2, seed=1) as run:
        assert run.status.evaluations == 400
        assert run.status.donors_received > 0
    assert islands.replay(run.path, trust_code=True).verified


def test_plugins_run_in_study():
    Path("study.toml").write_text(
        'experiment = "salesman.toml"\nreplicates = 2\nevaluations = 200\n'
        '[conditions]\nannealing = {}\nelites = { search.scheme = "elites.py:MapElites" }\n'
    )
    assert "4 of 4 runs done" in run_cli_in_process("study", "study.toml")


def test_scheme_with_array_state_and_growing_batch_optimizes_real_parameters():
    Path("strategy.py").write_text(STRATEGY_SOURCE)
    Path("sphere.py").write_text("def compute_sphere(x): return (x * x).sum()")
    sections = {
        "problem": {"name": "python", "function": "sphere.py:compute_sphere", "goal": "minimize"},
        "genome": {"length": 3, "bounds": [-5, 5], "encoding": "float"},
        "search": {"scheme": "strategy.py:Strategy", "population": 2},
    }
    check_scheme(sections)
    islands.run(sections, evaluations=1001, seed=1, out="run").close()
    assert islands.resume("run", evaluations=4000).best.score < 1e-6
    assert islands.replay("run").verified


def test_held_out_method_scores_best_individual():
    name = write_subclass("salesman", "Salesman", "def compute_held_out_score(self, _): return 42")
    assert islands.run("salesman.toml", problem={"name": name}).best.held_out == 42


def test_chained_operators_record_last_evaluated_parent():
    components = create_components("elites.py:MapElites")
    search_loop = components.scheme.create_search_loop(components.problem.create_evaluator(), 1, 0)
    search_loop.advance(6, 6)
    first, second = map(search_loop.population.get_individual, (0, 1))
    recombinant, _ = search_loop.create_recombinants(first, second)
    children = [search_loop.create_mutant(recombinant, 8) for _ in range(2)]
    assert len({first.id, recombinant.id, *(child.id for child in children)}) == 4
    record = np.frombuffer(children[0].record, search_loop.population.records.dtype)[0]
    assert record["parent_id"] == first.id
    assert int(record["operators"]).bit_count() == 2


def test_message_is_processed_once_despite_lost_report_and_lost_reply():
    members = [
        "message_type = int",
        "ooopse_state_type = list[int]",
        "def create_message(self, island): return island.evaluation_count",
        "def answer_message(self, ooopse, message): ooopse.state.append(message)",
    ]
    components = create_components(write_subclass("elites", "MapElites", *members))
    scheme = components.scheme
    search_loop = scheme.create_search_loop(components.problem.create_evaluator(), 1, 0)
    extension = scheme.create_ooopse_extension(None)
    for limit, lost_message in [(10, "report"), (20, "reply"), (30, None), (40, None)]:
        search_loop.advance(limit, limit)
        payload = scheme.create_report_payload(search_loop)
        if lost_message != "report":
            reply = extension.answer_report(0, limit, payload, Random(1))
        if not lost_message:
            scheme.apply_reply_payload(search_loop, reply)
    assert extension.state == [10, 20, 30, 40]


def test_codec_preserves_array_layout_and_custom_objects():
    @dataclasses.dataclass
    class State:
        matrix: np.ndarray
        point: complex

    codec = StateCodec(
        State, "State", lambda value: [value.real, value.imag], lambda _, data: complex(*data)
    )
    matrix = np.arange(6, dtype=np.float32).reshape(2, 3).T
    decoded = codec.decode(codec.encode(State(matrix, 1 + 2j)))
    np.testing.assert_array_equal(decoded.matrix, matrix, strict=True)
    assert decoded.matrix.flags.f_contiguous
    assert decoded.matrix.flags.writeable
    assert decoded.point == 1 + 2j


@pytest.mark.parametrize(
    ("member", "expected_message"),
    [
        ("def create_value(self, rng): 1 / 0", "division by zero"),
        ("def mutate_value(self, tour, rng, scale): 1 / 0", "division by zero"),
        ("def mutate_value(self, tour, rng, scale): pass", "a value of Variant, not None"),
        ("def cross_values(self, first, second, rng): 1 / 0", "division by zero"),
        ("def compute_distance(self, first, second): 1 / 0", "division by zero"),
        ("def cross_values(self, first, second, rng): return first", "must return two values"),
        ("value_type = list[str]", "does not match Variant.value_type: Expected `str`"),
        ("def create_value(self, rng): return [float('nan')]", "NaN and infinity as null"),
        ("max_genome_bytes = 10", "17 bytes exceeds Variant.max_genome_bytes = 10"),
    ],
)
def test_exception_in_kind_ends_run(member, expected_message):
    genome = {"kind": write_subclass("tour", "Tour", member), "length": 8}
    options = {"search": {"scheme": "generational"}, "problem": {"worker": False}}
    with pytest.raises((ZeroDivisionError, islands.IslandsError), match=expected_message):
        islands.run(len, genome=genome, evaluations=1000, **options)


@pytest.mark.parametrize(
    ("member", "expected_message"),
    [
        ("def ask(self, island): return []", "ask must return one or more individuals"),
        ("def ask(self, island): return [[0, 1]]", r"but returned \[\[0, 1\]\]"),
        ("def ask(self, island): return [island.create_individual([2])]", "create_individual"),
        ("def create_island_state(self, island): return 1", "Variant.island_state_type"),
        ("def create_message(self, island): return object()", "needs encode_object"),
        ("def answer_message(self, ooopse, _): ooopse.write_row('x')", "not among its tables"),
        ("def answer_message(self, ooopse, _): ooopse.write_row('elites', id=1)", r"has \(id\)"),
        ("tables = {'history': {'id': int}}", "Variant.tables is invalid"),
    ],
)
def test_misuse_of_ask_tell_interface_is_explained(member, expected_message):
    sections = create_sections(write_subclass("elites", "MapElites", member))
    with pytest.raises(islands.IslandsError, match=expected_message):
        islands.run(sections, evaluations=200)


def test_replay_mismatch_names_plugins():
    members = [
        "def ask(self, island):",
        "    return [island.create_mutant(random.choice(island.population))]",
    ]
    sections = create_sections(write_subclass("elites", "MapElites", *members))
    islands.run(sections, evaluations=100, out="run")
    assert "the scheme 'variant.py:Variant': a plug-in must" in islands.replay("run").difference


def test_ask_tell_scheme_is_rejected_for_joint_evaluation():
    with pytest.raises(islands.InputError, match="whole generations"):
        islands.run("critters", search={"scheme": "elites.py:MapElites"})


def test_invalid_genome_text_is_rejected():
    kind = create_kind({"kind": "tour.py:Tour", "length": 3})
    assert kind.format_genome(kind.parse_genome("[2,0,1]")) == "[2, 0, 1]\n"
    with pytest.raises(islands.InputError, match="expected a permutation of 0 to 2"):
        kind.parse_genome("[0, 0, 1]")


@pytest.mark.parametrize(
    ("member", "expected_message"),
    [
        ("def create_value(self, rng): return random.sample(range(20), 20)", "the same seed"),
        ("def mutate_value(self, tour, rng, scale): return tour", "mutation changes nothing"),
        ("def format_value(self, tour): return str(tour[::-1])", "parsing changes the text"),
        ("def compute_distance(self, first, second): return 2", "distances range from 0.0 to 2"),
    ],
)
def test_contract_suite_detects_faulty_kind(member, expected_message):
    with pytest.raises(AssertionError, match=expected_message):
        check_kind({"kind": write_subclass("tour", "Tour", member)})


def test_contract_suite_detects_unrepeatable_problem():
    member = "def compute_score(self, tour): return random.random()"
    name = write_subclass("salesman", "Salesman", member)
    with pytest.raises(AssertionError, match=r"this genome scored .* and then"):
        check_problem({"problem": {"name": name, "cities": "cities.txt"}})


@pytest.mark.parametrize(
    ("members", "expected_message"),
    [
        (
            [
                "def ask(self, island):",
                "    return [island.create_mutant(random.choice(island.population))]",
            ],
            "seed",
        ),
        (
            [
                "def create_island_state(self, island): return IslandState()",
                "def ask(self, island):",
                "    island.state.count = getattr(island.state, 'count', 0) + 1",
                "    return [island.create_random_individual() for _ in range(island.state.count)]",
            ],
            "some state is not saved",
        ),
    ],
)
def test_contract_suite_detects_faulty_scheme(members, expected_message):
    with pytest.raises(AssertionError, match=expected_message):
        check_scheme(create_sections(write_subclass("elites", "MapElites", *members)))
