"""Push 3's published examples, Harrington's zippers, and agreement with pyshgp."""

import random

import numpy as np
import pytest
from pyshgp_peer import PYSHGP_NAMES, PyshgpPeer, format_pyshgp_code

from islands._native.core.evaluator import Evaluator
from islands._native.core.search_loop import SearchLoop
from islands._native.push.code import MAX_MAGNITUDE
from islands._native.push.evaluators import ExamplesEvaluator
from islands.errors import InputError
from islands.genomes.push import PushKind
from islands.genomes.push.instructions import EPHEMERAL_ATOMS, INSTRUCTIONS
from islands.genomes.push.text import parse_program

KIND = PushKind({"instructions": ["ZIP", 1, 2]})


def test_operator_order_matches_stored_bits():
    assert PushKind.operators == (
        *("mutation", "conjugation", "meta", "newcomer"),
        *("crossover", "self-composition", "asymmetric-collision", "collision"),
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1 2", "(1 2)"), ("1", "1"), ("(() (a))#comment", "(() (A))"), ("(1 ; 2\n3)", "(1 3)")],
)
def test_text_parses_to_canonical_form(text, expected):
    assert repr(KIND.program(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(1\n2))", "line 2: this '\\)' closes no list"),
        ("\n((1)", "line 2: this '\\(' is never closed"),
        ('("a")', "line 1: .* is not a number, a name or an instruction"),
        ("1 " * 100, "exceeds genome.max_size"),
        ("; comment", "there is no program"),
    ],
)
def test_invalid_text_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        KIND.program(text)


def create_random_programs(kind, seed, count):
    population = SearchLoop(kind.native, Evaluator(), seed, 0, count).population
    return [kind.create_phenotype(population.get_genome_bytes(slot)) for slot in range(count)]


@pytest.mark.parametrize(
    ("text", "inputs", "integers", "floats", "booleans"),
    [
        ("(7 INTEGER.+ 3 INTEGER.* 0.5 INTEGER.DUP INTEGER.+)", [], [42], [0.5], []),
        ("(2 3 INTEGER.* 4.1 5.2 FLOAT.+ TRUE FALSE BOOLEAN.OR)", [], [6], [9.3], [True]),
        ("(5 1.23 INTEGER.+ (4) INTEGER.- 5.67 FLOAT.*)", [], [1], [6.9741], []),
        ("(1 INTEGER.MAX 1 EXEC.DO*RANGE INTEGER.*)", [5], [120], [], []),
        ("(DOUBLE EXEC.DEFINE (INTEGER.DUP INTEGER.+) 5 DOUBLE)", [], [10], [], []),
        ("(7 0 INTEGER./)", [], [7, 0], [], []),
        ("(1 2 EXEC.K 3 4)", [], [1, 2, 3], [], []),
        ("(EXEC.S 1 2 3)", [], [1, 3, 2, 3], [], []),
        ("(TAG.EXEC.10 (6 7 INTEGER.*) TAGGED.9 TAGGED.11)", [], [42, 42], [], []),
    ],
)
def test_reference_programs_leave_expected_stacks(text, inputs, integers, floats, booleans):
    stacks = KIND.program(text).run(*inputs)
    assert (stacks.integer, stacks.boolean) == (integers, booleans)
    assert stacks.float == pytest.approx(floats)


@pytest.mark.parametrize(
    ("instruction", "arguments", "result"),
    [
        ("CAR", ["(A B)"], "A"),
        ("CDR", ["(A B)"], "(B)"),
        ("CONS", ["X", "(A B)"], "(X A B)"),
        ("CONTAINER", ["(A)", "(B (C (A)) (D (A)))"], "(C (A))"),
        ("LIST", ["A", "(B)"], "(A (B))"),
    ],
)
def test_list_instructions_match_push3_specification(instruction, arguments, result):
    quoted = " ".join(f"CODE.QUOTE {item}" for item in arguments)
    assert KIND.program(f"({quoted} CODE.{instruction})").run().code[-1] == result


@pytest.mark.parametrize(
    ("moves", "location"),
    [
        ("ZIP.DOWN", 1),
        ("ZIP.DOWN ZIP.LEFT", 1),
        ("ZIP.DOWN ZIP.RIGHT ZIP.RIGHT", 5),
        ("ZIP.DOWN ZIP.RIGHT ZIP.RIGHT ZIP.RIGHT ZIP.LEFT", 2),
        ("ZIP.DOWN ZIP.RIGHT ZIP.DOWN ZIP.RIGHT", 4),
        ("ZIP.DOWN ZIP.RIGHT ZIP.ROOT", 0),
        # These do nothing on an atom.
        ("ZIP.DOWN ZIP.ROOT ZIP.RLOC ZIP.RRLOC ZIP.RAND", 1),
    ],
)
def test_zipper_moves_to_expected_location(moves, location):
    tree = "(1 (2 3) 4)"
    assert KIND.program(f"({moves})").construct(KIND.program(tree)).zip == [(tree, location)]


def test_swapsub_exchanges_subtrees_and_zippers():
    f, g = KIND.program("(1 2)"), KIND.program("((3 4) 5)")
    program = KIND.program("(ZIP.DOWN ZIP.SWAP ZIP.DOWN ZIP.SWAP ZIP.SWAPSUB)")
    assert [tree for tree, _ in program.construct(f, g).zip] == ["(1 5)", "((3 4) 2)"]


def test_zip_rand_generates_every_size_within_max_size():
    kind = PushKind({"instructions": [1], "max_size": 12})
    regrow, tree = kind.program("(ZIP.RAND)"), kind.program("(1 2 3)")
    sizes = {len(kind.program(regrow.construct(tree, seed=item).zip[0][0])) for item in range(200)}
    assert sizes == set(range(1, 9))


@pytest.mark.parametrize(
    "text",
    [
        "(EXEC.Y (1))",
        "(9 EXEC.Y (INTEGER.DUP INTEGER.*))",
        "(9.0 EXEC.Y (FLOAT.DUP FLOAT.*))",
        "(EXEC.Y (CODE.DUP CODE.LIST))",
        "(A EXEC.DEFINE (A A) A)",
    ],
)
def test_non_terminating_programs_stop_within_limits(text):
    stacks = KIND.program(text).run()
    assert stacks.exec
    assert all(abs(number) <= MAX_MAGNITUDE for number in stacks.integer + stacks.float)
    code_limit = 2 * KIND.settings.max_size
    assert all(parse_program(code, code_limit) for code in stacks.code)


def test_random_programs_respect_step_limit():
    kind = PushKind({"instructions": [*INSTRUCTIONS, *EPHEMERAL_ATOMS], "initial_size": 100})
    example = np.zeros((1, 0), np.uint64), np.zeros((1, 1)), np.zeros(1, np.int32)
    evaluator = ExamplesEvaluator(kind.language, *example, 0, 1)
    search_loop = SearchLoop(kind.native, evaluator, 1, 0, 20_000)
    assert search_loop.advance(20_000, 20_000) == 20_000
    assert search_loop.failure_count == 0
    assert 20_000 < evaluator.work_count <= 20_000 * kind.settings.steps


def test_random_programs_match_pyshgp():
    words = [item for item in PYSHGP_NAMES if item != "EXEC.FLUSH"]
    literals = ["INTEGER.ERC", "FLOAT.ERC", "BOOLEAN.ERC"] * 12
    kind = PushKind({"instructions": words + literals, "max_size": 2000, "initial_size": 40})
    peer, covered_words = PyshgpPeer(kind.settings.steps), set()
    for program in create_random_programs(kind, random.Random(1).getrandbits(32), 600):
        actual = program.run()
        # The interpreters differ at their limits, and for a program that is a single atom.
        if (
            len(program) == 1
            or actual.exec
            or any(abs(item) > 1e9 for item in actual.integer + actual.float)
        ):
            continue
        expected = peer.run_program(peer.parse_program(repr(program)))
        assert actual.integer == list(expected["int"]), program
        assert actual.float == pytest.approx(list(expected["float"])), program
        assert actual.boolean == list(expected["bool"]), program
        assert actual.code == [
            repr(kind.program(format_pyshgp_code(item))) for item in expected["code"]
        ], program
        covered_words |= set(repr(program).replace("(", " ").replace(")", " ").split())
    assert covered_words >= set(words)
