"""Runs Push programs in pyshgp, as a reference for the instructions that both implement alike."""

import collections
import collections.abc
import re

# pyshgp 0.1.8 uses this alias, which Python 3.10 removed.
collections.Sequence = collections.abc.Sequence  # type: ignore[attr-defined]

from pyshgp.push.atoms import CodeBlock, InstructionMeta, Literal  # noqa: E402
from pyshgp.push.config import PushConfig  # noqa: E402
from pyshgp.push.interpreter import PushInterpreter  # noqa: E402
from pyshgp.push.program import Program, ProgramSignature  # noqa: E402
from pyshgp.push.state import PushState  # noqa: E402
from pyshgp.push.types import PushBool, PushFloat, PushInt  # noqa: E402

STACK_NAMES = {
    "INTEGER": "int",
    "FLOAT": "float",
    "BOOLEAN": "bool",
    "CODE": "code",
    "EXEC": "exec",
}
STACK_OPERATIONS = {
    "=": "eq", "DUP": "dup", "POP": "pop", "SWAP": "swap", "ROT": "rot", "FLUSH": "flush",
    "STACKDEPTH": "stack_depth", "YANK": "yank", "YANKDUP": "yank_dup", "SHOVE": "shove",
}  # fmt: skip
ARITHMETIC = {
    "+": "add", "-": "sub", "*": "mult", "/": "div", "%": "mod", "MIN": "min", "MAX": "max",
    "<": "lt", ">": "gt",
}  # fmt: skip
LOOPS = {"DO*RANGE": "do_range", "DO*COUNT": "do_count", "DO*TIMES": "do_times"}
CODE_OPERATIONS = {
    "ATOM": "is_singular", "LENGTH": "length", "MEMBER": "member", "DO": "do_then_pop",
    "DO*": "do", "QUOTE": "from_exec", "FROMINTEGER": "from_int", "FROMBOOLEAN": "from_bool",
    "FROMFLOAT": "from_float", "POSITION": "first_position",
}  # fmt: skip


def _qualify_names(stacks: str, names: dict[str, str]) -> dict[str, str]:
    return {
        f"{stack}.{name}": f"{STACK_NAMES[stack]}_{pyshgp_name}"
        for stack in stacks.split()
        for name, pyshgp_name in names.items()
    }


# pyshgp's name for each instruction. Its other CODE instructions differ from Push 3 in argument
# order, or for atoms and short lists. Its trigonometric results depend on the platform.
PYSHGP_NAMES = {
    **_qualify_names("INTEGER FLOAT BOOLEAN CODE EXEC", STACK_OPERATIONS),
    **_qualify_names("INTEGER FLOAT", ARITHMETIC | {"FROMBOOLEAN": "from_bool"}),
    **_qualify_names("INTEGER BOOLEAN", {"FROMFLOAT": "from_float"}),
    **_qualify_names("FLOAT BOOLEAN", {"FROMINTEGER": "from_int"}),
    **_qualify_names("BOOLEAN", {"AND": "and", "OR": "or", "NOT": "not"}),
    **_qualify_names("CODE EXEC", LOOPS),
    **_qualify_names("CODE", CODE_OPERATIONS),
    "EXEC.IF": "exec_if",
    "CODE.NULL": "is_empty_code_block",
    "CODE.NOOP": "noop",
}
PUSH3_NAMES = {pyshgp_name: name for name, pyshgp_name in PYSHGP_NAMES.items()}


def parse_code(text: str) -> CodeBlock:
    open_lists: list[list[object]] = [[]]
    for word in re.findall(r"[()]|[^\s()]+", text):
        if word == "(":
            open_lists.append([])
        elif word == ")":
            open_lists[-2].append(CodeBlock(open_lists.pop()))
        elif word in PYSHGP_NAMES:
            open_lists[-1].append(InstructionMeta(name=PYSHGP_NAMES[word], code_blocks=0))
        elif word in ("TRUE", "FALSE"):
            open_lists[-1].append(Literal(value=word == "TRUE", push_type=PushBool))
        elif word.lstrip("-").isdigit():
            open_lists[-1].append(Literal(value=int(word), push_type=PushInt))
        else:
            open_lists[-1].append(Literal(value=float(word), push_type=PushFloat))
    return open_lists[0][0] if isinstance(open_lists[0][0], CodeBlock) else CodeBlock(open_lists[0])


def format_pyshgp_code(atom: object) -> str:
    if isinstance(atom, CodeBlock):
        return f"({' '.join(map(format_pyshgp_code, atom))})"
    if isinstance(atom, InstructionMeta):
        return PUSH3_NAMES[atom.name]
    value = atom.value  # type: ignore[attr-defined]
    return str(value).upper() if isinstance(value, bool) else repr(value + 0)


class PyshgpPeer:
    def __init__(self, max_steps: int) -> None:
        # pyshgp takes one step more than its limit.
        config = PushConfig(step_limit=max_steps - 1, growth_cap=10**6, collection_size_cap=10**6)
        self.signature = ProgramSignature(arity=0, output_stacks=[], push_config=config)
        self.interpreter = PushInterpreter(reset_on_run=False)

    def parse_program(self, text: str) -> Program:
        return Program(code=parse_code(text), signature=self.signature)

    def run_program(self, program: Program) -> dict[str, list[object]]:
        """Return the final stacks. As in Push 3, the program also starts on CODE."""
        state = PushState(self.interpreter.type_library, self.signature.push_config)
        state["code"].push(program.code)
        self.interpreter.state = state
        self.interpreter.run(program, [])
        return state
