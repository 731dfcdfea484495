from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from islands._native.core.kind import Kind
from islands._native.core.population import Population

MAX_LEVEL: int

class Encoding(IntEnum):
    PLAIN = 0
    BINARY = 1
    GRAY = 2
    FLOAT = 3

class Operator(IntEnum):
    MUTATION = 0
    INVERSION = 1
    CONJUGATION = 2
    ONE_POINT = 3
    TWO_POINT = 4
    UNIFORM = 5

class Bits(Kind):
    length: int
    precision: int
    bit_count: int
    word_count: int
    def __init__(
        self,
        length: int,
        precision: int,
        encoding: Encoding,
        bounds: NDArray[np.float64],
        crossover: Operator,
        mutation_rate: float,
        inversion_rate: float,
        conjugation_rate: float,
        has_gene_rates: bool,
    ) -> None: ...
    def decode_population(self, population: Population, start: int, stop: int) -> NDArray[Any]: ...
    def decode_genome(self, genome: bytes) -> NDArray[Any]: ...
    def encode_phenotype(self, phenotype: NDArray[np.float64]) -> bytes: ...
