"""An axiom file together with its trained Logic Tensor Network."""

from functools import cached_property, lru_cache

import numpy as np

from ruleshield.agents.ltn.formulas import AVOID, GOTO
from ruleshield.agents.ltn.grid import RELATIONS, Grid
from ruleshield.agents.ltn.logic_network import LogicTensorNetwork
from ruleshield.agents.ltn.parser import parse_axioms
from ruleshield.agents.ltn.satisfaction_report import SatisfactionReport, evaluate_axioms
from ruleshield.errors import RuleshieldError, SourceError

_MAX_LOOKUP_TYPES = 12  # the lookup table has 2 ** types rows
_DEFAULT_SOURCE = "axioms"
_TEST_SEED = 1  # differs from the training seed


class Theory:
    """Parses axioms and trains their derived predicates.

    Args:
        text: The contents of an axiom file.
        grid: The domain of the variables.
        map_predicates: The derived predicates that become maps. They need no declaration.
    """

    def __init__(self, text: str, grid: Grid, map_predicates: tuple[str, ...]) -> None:
        self.text = text
        self.map_predicates = map_predicates
        builtin_arities = dict.fromkeys(grid.types, 1) | dict.fromkeys(RELATIONS, 2)
        for name in map_predicates:
            if name in builtin_arities:
                raise RuleshieldError(
                    f"priors.more_maps takes derived predicates, but {name} is built in"
                )
        map_arities = dict.fromkeys(map_predicates, 1)
        self.axioms, declared_arities = parse_axioms(
            text, _DEFAULT_SOURCE, builtin_arities | map_arities, grid.cell_count, map_predicates
        )
        self._network = LogicTensorNetwork(self.axioms, declared_arities | map_arities, grid)

        self._type_count = len(grid.types)
        self._type_bit_values = 2 ** np.arange(self._type_count, dtype=np.float32)
        self._lookup_table = self._build_lookup_table()
        # Scenes repeat whenever the agent stands still or steps back.
        self._get_cached_maps = lru_cache(maxsize=64)(self._derive_maps_from_bytes)

    def compute_maps(self, type_maps: np.ndarray) -> np.ndarray:
        """Return the derived maps, of shape (cells, map predicates).

        Args:
            type_maps: One scene, as float32 of shape (cells, types).
        """
        if self._lookup_table is None:
            return self._get_cached_maps(type_maps.tobytes()).copy()
        row_indices = type_maps.dot(self._type_bit_values).astype(int)
        return self._lookup_table.take(row_indices, axis=0)

    @cached_property
    def satisfaction_report(self) -> SatisfactionReport:
        """The evaluation of the axioms on held-out random scenes."""
        tables = self._network.sample_truth_tables(np.random.default_rng(_TEST_SEED))
        return evaluate_axioms(self.axioms, tables, self._network.groundings, self.map_predicates)

    def _build_lookup_table(self) -> np.ndarray | None:
        """Return the map values for each combination of types, if all predicates are local."""
        is_local = all(grounding.is_local for grounding in self._network.groundings.values())
        if self._type_count > _MAX_LOOKUP_TYPES or not is_local:
            return None
        row_indices = np.arange(2**self._type_count, dtype=np.float32)
        type_combinations = row_indices[:, None] // self._type_bit_values % 2
        return self._derive_maps(type_combinations)

    def _derive_maps_from_bytes(self, data: bytes) -> np.ndarray:
        return self._derive_maps(np.frombuffer(data, np.float32).reshape(-1, self._type_count))

    def _derive_maps(self, type_maps: np.ndarray) -> np.ndarray:
        derived = self._network.derive_predicates(type_maps)
        maps = np.zeros((len(type_maps), len(self.map_predicates)), np.float32)
        for column, name in enumerate(self.map_predicates):
            maps[:, column] = derived.get(name, 0)
        return maps


_get_cached_theory = lru_cache(maxsize=64)(Theory)


def get_theory(
    text: str,
    grid: Grid,
    map_predicates: tuple[str, ...] = (GOTO, AVOID),
    source: str = _DEFAULT_SOURCE,
) -> Theory:
    """Return ``Theory(text, grid, map_predicates)``, cached. Errors name the file ``source``."""
    try:
        return _get_cached_theory(text, grid, map_predicates)
    except SourceError as error:
        raise SourceError(source, error.line, error.problem) from None
