"""The grounding of a derived predicate: a network with one hidden layer, and its input features."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ruleshield.agents.ltn.formulas import QUANTIFIERS, TRUTH_THRESHOLD, Axiom
from ruleshield.agents.ltn.grid import Grid

#: Truth values by predicate, of shape (cells,) or (cells, cells), with an optional batch axis.
TruthArrays = dict[str, np.ndarray]

_HIDDEN_UNITS = 24
_INITIAL_WEIGHT_STD = 0.2


class Grounding:
    """The network of one derived predicate.

    The features of a cell are its types and the earlier unary predicates. For a binary predicate,
    the input has the features of both cells and their relations.

    A unary predicate in an axiom with several quantifiers also gets neighbourhood features. For
    each combination of the axioms' relations and each of their unary predicates, these indicate
    whether a related cell satisfies the predicate, and whether one does not. If the axioms can
    count, by using ``same``, the features also indicate whether there are two such cells.

    Args:
        name: The predicate.
        arity: 1 or 2.
        axioms: All axioms of the theory.
        earlier_arities: The arity of each derived predicate that is trained before this one.
        grid: The cells and their relations.

    Attributes:
        is_local: Whether the value at a cell depends on that cell only.
    """

    def __init__(
        self,
        name: str,
        arity: int,
        axioms: Sequence[Axiom],
        earlier_arities: Mapping[str, int],
        grid: Grid,
    ) -> None:
        self.arity = arity
        self.weights: list[np.ndarray] = []
        self._earlier_unary = [other for other, count in earlier_arities.items() if count == 1]
        self._earlier_binary = [other for other, count in earlier_arities.items() if count == 2]

        relevant_axioms = [axiom for axiom in axioms if name in axiom.predicates]
        relational_axioms = [axiom for axiom in relevant_axioms if _count_quantifiers(axiom) > 1]
        self.is_local = arity == 1 and not relational_axioms
        is_recursive = any(axiom.predicates.count(name) > 1 for axiom in relational_axioms)
        context_axioms = relevant_axioms if is_recursive else relational_axioms
        context = {predicate for axiom in context_axioms for predicate in axiom.predicates}

        cell_predicates = (*grid.types, *self._earlier_unary)
        self._context_columns = [
            column for column, predicate in enumerate(cell_predicates) if predicate in context
        ]
        relations = [table for relation, table in grid.relations.items() if relation in context]
        self._pair_masks = _partition_cell_pairs(relations, grid.cell_count)
        self._count_thresholds = (0, 1) if "same" in context else (0,)

    def initialize_weights(self, input_size: int, rng: np.random.Generator) -> None:
        """Draw the weights for ``input_size`` features from ``rng``."""
        shapes = (input_size, _HIDDEN_UNITS), (_HIDDEN_UNITS,), (_HIDDEN_UNITS,), ()
        self.weights = [
            np.array(rng.normal(0, _INITIAL_WEIGHT_STD, shape), np.float32) for shape in shapes
        ]

    def build_inputs(self, type_maps: np.ndarray, derived: TruthArrays) -> np.ndarray:
        """Return the features, of shape (..., cells, features) or (..., cells, cells, features).

        Args:
            type_maps: Shape (..., cells, types).
            derived: The truth values of the earlier derived predicates.
        """
        unary_maps = [derived[name][..., None] > TRUTH_THRESHOLD for name in self._earlier_unary]
        cell_features = np.concatenate([type_maps, *unary_maps], -1)
        if self.is_local:
            return cell_features
        derived_relations = [
            table > TRUTH_THRESHOLD
            for name in self._earlier_binary
            for table in _pair_with_converse(derived[name])
        ]
        if self.arity == 2:
            return self._build_pair_inputs(cell_features, derived_relations)
        return self._build_neighbourhood_inputs(cell_features, derived_relations)

    def _build_pair_inputs(
        self, cell_features: np.ndarray, derived_relations: list[np.ndarray]
    ) -> np.ndarray:
        blocks = [
            cell_features[..., :, None, :],
            cell_features[..., None, :, :],
            self._pair_masks.transpose(1, 2, 0),
            *(relation[..., None] for relation in derived_relations),
        ]
        pair_shape = *cell_features.shape[:-1], cell_features.shape[-2]
        blocks = [np.broadcast_to(block, (*pair_shape, block.shape[-1])) for block in blocks]
        return np.concatenate(blocks, -1)

    def _build_neighbourhood_inputs(
        self, cell_features: np.ndarray, derived_relations: list[np.ndarray]
    ) -> np.ndarray:
        context = cell_features[..., self._context_columns]
        any_cell = np.ones_like(cell_features[..., :1])
        indicators = np.concatenate([context, 1 - context, any_cell], -1)
        relations = (*self._pair_masks, *derived_relations)
        counts = np.concatenate([relation @ indicators for relation in relations], -1)
        count_features = [counts > threshold for threshold in self._count_thresholds]
        return np.concatenate([cell_features, *count_features], -1)


def compute_logits(inputs: Any, weights: Sequence[Any]) -> Any:
    """Apply a grounding's ``weights`` to ``inputs``. Both are torch tensors or numpy arrays."""
    hidden_weight, hidden_bias, output_weight, output_bias = weights
    hidden = inputs @ hidden_weight + hidden_bias
    activations = hidden + abs(hidden)  # 2 × ReLU, in operators that both libraries have
    return activations @ output_weight + output_bias


def _count_quantifiers(axiom: Axiom) -> int:
    return sum(node.name in QUANTIFIERS for node in axiom.formula.iter_subformulas())


def _pair_with_converse(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return table, table.swapaxes(-1, -2)


def _partition_cell_pairs(relations: list[np.ndarray], cell_count: int) -> np.ndarray:
    """Return a (cells, cells) mask for each occurring combination of ``relations``."""
    bit_codes = np.zeros((cell_count, cell_count))
    for relation in relations:
        for table in _pair_with_converse(relation):
            bit_codes = 2 * bit_codes + table
    return (bit_codes == np.unique(bit_codes)[:, None, None]).astype(np.float32)
