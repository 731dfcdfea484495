"""The names of the Push instructions, and the groups that genome.instructions can list."""

from collections.abc import Iterator, Sequence

from islands._native.push.code import TAG_COUNT, Operation, Stack, encode_point

INTEGER, FLOAT, BOOLEAN, NAME, CODE, EXEC, ZIP = Stack
NUMBER_STACKS = (INTEGER, FLOAT)
LITERAL_STACKS = (INTEGER, FLOAT, BOOLEAN)

# An instruction is named STACK.OPERATION, except for the operations in this table.
INSTRUCTION_SUFFIXES = {
    "EQUAL": "=", "ADD": "+", "SUBTRACT": "-", "MULTIPLY": "*", "DIVIDE": "/", "MODULO": "%",
    "LESS": "<", "GREATER": ">", "DO_RANGE": "DO*RANGE", "DO_COUNT": "DO*COUNT",
    "DO_TIMES": "DO*TIMES", "PAIR": "LIST", "IS_NULL": "NULL", "QUOTE_NAME": "QUOTE",
    "REGROW": "RAND", "CHOOSE": "IF",
}  # fmt: skip

# The members of Operation that exist for each of these stacks.
OPERATIONS_BY_STACKS = {
    (
        *LITERAL_STACKS,
        NAME,
        CODE,
        EXEC,
    ): "EQUAL DUP POP SWAP ROT FLUSH STACKDEPTH YANK YANKDUP SHOVE",
    (*LITERAL_STACKS, CODE, EXEC): "DEFINE",
    (*LITERAL_STACKS, NAME, CODE): "RAND",
    NUMBER_STACKS: "ADD SUBTRACT MULTIPLY DIVIDE MODULO MIN MAX LESS GREATER",
    (FLOAT,): "SIN COS TAN",
    (BOOLEAN,): "AND OR NOT",
    (NAME,): "QUOTE_NAME RANDBOUNDNAME",
    (CODE, EXEC): "CHOOSE DO_RANGE DO_COUNT DO_TIMES",
    (CODE,): "APPEND ATOM CAR CDR CONS CONTAINER CONTAINS DEFINITION DISCREPANCY DO EXTRACT INSERT "
    "INSTRUCTIONS LENGTH PAIR MEMBER NOOP NTH NTHCDR IS_NULL POSITION SIZE SUBST",
    (EXEC,): "K S Y",
    (ZIP,): "DOWN LEFT RIGHT REGROW ROOT RLOC RRLOC SWAP SWAPSUB",
}


def _generate_instructions() -> Iterator[tuple[str, int]]:
    for stacks, names in OPERATIONS_BY_STACKS.items():
        for stack in stacks:
            for name in names.split():
                suffix = INSTRUCTION_SUFFIXES.get(name, name)
                yield f"{stack.name}.{suffix}", encode_point(Operation[name], stack)
    for stack in (*LITERAL_STACKS, CODE):
        for source in (*LITERAL_STACKS, NAME) if stack == CODE else LITERAL_STACKS:
            if source != stack:
                conversion = encode_point(Operation.CONVERT, stack, source)
                yield f"{stack.name}.FROM{source.name}", conversion
    yield "CODE.QUOTE", encode_point(Operation.CONVERT, CODE, EXEC)
    yield "CODE.DO*", encode_point(Operation.CONVERT, EXEC, CODE)


# The point of each instruction, by name.
INSTRUCTIONS = dict(_generate_instructions())

# (operation, stack) by name. In a program the name is followed by a tag, as in TAG.EXEC.10.
TAG_INSTRUCTIONS = {
    **{
        f"TAG.{stack.name}": (Operation.TAG, stack) for stack in (*LITERAL_STACKS, NAME, CODE, EXEC)
    },
    "TAGGED": (Operation.TAGGED, EXEC),
    "TAGGED.CODE": (Operation.TAGGED, CODE),
    "UNTAG": (Operation.UNTAG, EXEC),
}

# Placeholders that the code generator replaces with a random literal or a random tag.
EPHEMERAL_ATOMS = {
    **{
        f"{stack.name}.ERC": encode_point(Operation.CONSTANT, stack)
        for stack in (*LITERAL_STACKS, NAME)
    },
    **{name: encode_point(*fields, TAG_COUNT) for name, fields in TAG_INSTRUCTIONS.items()},
}

SINGLE_ZIPPER_INSTRUCTIONS = (
    "ZIP.DOWN",
    "ZIP.LEFT",
    "ZIP.RIGHT",
    "ZIP.RAND",
    "ZIP.ROOT",
    "ZIP.RLOC",
    "ZIP.RRLOC",
)

# Groups omit the RAND instructions, except ZIP.RAND, so that programs are deterministic by default.
GROUPS = {
    **{
        stack.name: [
            name
            for name in (*INSTRUCTIONS, *EPHEMERAL_ATOMS)
            if name.startswith(f"{stack.name}.") and (stack == ZIP or ".RAND" not in name)
        ]
        for stack in Stack
    },
    "TAG": list(TAG_INSTRUCTIONS),
}


def expand_groups(entries: Sequence[str]) -> Iterator[str]:
    """Replace each group name with its instructions, except those whose source stack is unused."""
    enabled_stacks = {entry.partition(".")[0] for entry in entries}
    for entry in entries:
        for name in GROUPS.get(entry, [entry]):
            source = (
                "NAME" if name.endswith((".DEFINE", ".DEFINITION")) else name.partition(".FROM")[2]
            )
            if name == entry or not source or source in enabled_stacks:
                yield name
