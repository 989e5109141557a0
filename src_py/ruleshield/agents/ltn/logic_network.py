"""The Logic Tensor Network, which fits the derived predicates to the axioms (section 5)."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import torch
from scipy.special import expit
from torch.nn.functional import binary_cross_entropy_with_logits, softplus
from torch.optim.adam import adam

from ruleshield.agents.ltn import real_logic
from ruleshield.agents.ltn.formulas import Axiom
from ruleshield.agents.ltn.grid import Grid
from ruleshield.agents.ltn.grounding import Grounding, TruthArrays, compute_logits
from ruleshield.agents.ltn.parser import MAX_GROUNDINGS
from ruleshield.agents.ltn.real_logic import TruthTables
from ruleshield.agents.ltn.satisfaction_report import find_violated_axioms

_TRAINING_STEPS = 200
_MAX_BATCH_SIZE = 16  # scenes
_TEST_BATCH_COUNT = 8
_PRIOR_TRUTH = 0.01  # the target where the axioms leave a predicate unconstrained
_PRIOR_WEIGHT = 0.01
_ADAM_OPTIONS: dict = {
    "lr": 0.02,
    "beta1": 0.8,
    "beta2": 0.9,
    "eps": 1e-8,
    "weight_decay": 0.0,
    "fused": True,
    "amsgrad": False,
    "maximize": False,
}

#: Maps the rounded truth values of all predicates, and the logits of the trained ones, to a loss.
_LossFunction = Callable[[TruthTables, TruthTables], torch.Tensor]


class LogicTensorNetwork:
    """Groundings that are trained in the constructor, on random scenes from a fixed seed.

    Predicates are trained one at a time, because joint training from scratch makes mutually
    dependent predicates converge to false. Each is trained on the axioms that contain no untrained
    predicate: first on those in which it occurs once, then on all of them. If an axiom is still
    violated at the end, all predicates are fine-tuned jointly.

    Args:
        axioms: The constraints to satisfy.
        derived_arities: The arity of each predicate to learn. One in no axiom is skipped.
        grid: The domain of the variables.
    """

    def __init__(
        self, axioms: Sequence[Axiom], derived_arities: Mapping[str, int], grid: Grid
    ) -> None:
        self.groundings: dict[str, Grounding] = {}
        self._axioms = axioms
        self._grid = grid
        self._used_predicates = {name for axiom in axioms for name in axiom.predicates}
        max_width = max(axiom.formula.width for axiom in axioms)
        self._batch_size = min(_MAX_BATCH_SIZE, MAX_GROUNDINGS // grid.cell_count**max_width)
        self._train_groundings(derived_arities, np.random.default_rng(0))

    def derive_predicates(self, type_maps: np.ndarray) -> TruthArrays:
        """Evaluate the derived predicates on ``type_maps``, of shape (..., cells, types)."""
        derived: TruthArrays = {}
        for name, grounding in self.groundings.items():
            inputs = grounding.build_inputs(type_maps, derived)
            derived[name] = expit(compute_logits(inputs, grounding.weights))
        return derived

    def sample_truth_tables(self, rng: np.random.Generator) -> TruthTables:
        """Return the truth values of all predicates in test scenes drawn from ``rng``."""
        type_maps = self._grid.sample_type_maps(rng, _TEST_BATCH_COUNT * self._batch_size)
        return self._build_truth_tables(type_maps, self.derive_predicates(type_maps))

    def _train_groundings(self, arities: Mapping[str, int], rng: np.random.Generator) -> None:
        axioms = self._axioms
        untrained = [name for name in arities if name in self._used_predicates]
        while untrained:
            name = _select_next_predicate(untrained, axioms)
            untrained.remove(name)
            self._add_grounding(name, arities[name], rng)
            usable = [
                axiom
                for axiom in axioms
                if name in axiom.predicates and set(untrained).isdisjoint(axiom.predicates)
            ]
            non_recursive = [axiom for axiom in usable if axiom.predicates.count(name) == 1]
            self._fit_predicates([name], partial(_compute_axiom_loss, non_recursive), rng)
            if non_recursive != usable:
                self._fit_predicates([name], partial(_compute_closure_loss, usable), rng)
        if self.groundings and find_violated_axioms(axioms, self.sample_truth_tables(rng)):
            self._fit_predicates(list(self.groundings), partial(_compute_axiom_loss, axioms), rng)

    def _add_grounding(self, name: str, arity: int, rng: np.random.Generator) -> None:
        earlier_arities = {other: grounding.arity for other, grounding in self.groundings.items()}
        grounding = Grounding(name, arity, self._axioms, earlier_arities, self._grid)
        type_maps = self._grid.sample_type_maps(rng, 1)
        inputs = grounding.build_inputs(type_maps, self.derive_predicates(type_maps))
        grounding.initialize_weights(inputs.shape[-1], rng)
        self.groundings[name] = grounding

    def _fit_predicates(
        self, names: list[str], compute_loss: _LossFunction, rng: np.random.Generator
    ) -> None:
        """Train the predicates ``names``, on a new batch of scenes at each step."""
        # The tensors share memory with the arrays that ``derive_predicates`` reads.
        parameters = {
            name: [
                torch.from_numpy(array).requires_grad_() for array in self.groundings[name].weights
            ]
            for name in names
        }
        take_step = _build_adam_step([tensor for name in names for tensor in parameters[name]])
        for _ in range(_TRAINING_STEPS):
            type_maps = self._grid.sample_type_maps(rng, self._batch_size)
            derived = self.derive_predicates(type_maps)
            # Without rounding, many truth values near 0 would accumulate in the loss.
            rounded = {name: table.round() for name, table in derived.items()}
            tables = self._build_truth_tables(type_maps, rounded)
            logits = {}
            for name in names:
                inputs = self.groundings[name].build_inputs(type_maps, derived)
                logits[name] = compute_logits(torch.from_numpy(inputs), parameters[name])
            take_step(compute_loss(tables, logits))

    def _build_truth_tables(
        self, type_maps: np.ndarray, derived: TruthArrays
    ) -> dict[str, torch.Tensor]:
        arrays = {name: type_maps[..., column] for column, name in enumerate(self._grid.types)}
        relations = self._grid.relations
        for name in self._used_predicates.intersection(relations):
            arrays[name] = np.tile(relations[name], (len(type_maps), 1, 1))
        return {name: torch.from_numpy(array) for name, array in (arrays | derived).items()}


def _select_next_predicate(untrained: list[str], axioms: Sequence[Axiom]) -> str:
    """Return a predicate that is the only untrained one in some axiom, or else the first."""
    untrained_by_axiom = [set(axiom.predicates).intersection(untrained) for axiom in axioms]
    return next((name for name in untrained if {name} in untrained_by_axiom), untrained[0])


def _compute_axiom_loss(
    axioms: Sequence[Axiom], rounded: TruthTables, logits: TruthTables
) -> torch.Tensor:
    """Return the log loss of ``axioms``, plus a weak cross-entropy prior towards false."""
    tables = {**rounded, **{name: values.sigmoid() for name, values in logits.items()}}
    terms = [
        _PRIOR_WEIGHT * (softplus(values) - _PRIOR_TRUTH * values).sum()
        for values in logits.values()
    ]
    terms += [real_logic.compute_log_loss(axiom.formula, tables) for axiom in axioms]
    return torch.stack(terms).sum()


def _compute_closure_loss(
    axioms: Sequence[Axiom], rounded: TruthTables, logits: TruthTables
) -> torch.Tensor:
    """Return the axiom loss, plus the cross-entropy to the atoms that ``axioms`` now require.

    Recursive axioms need this term. With the axiom loss alone, ``p(x, y) -> p(y, x)`` lowers its
    premise instead of raising its conclusion, as the sigmoid's gradient vanishes near 0.
    """
    [(name, values)] = logits.items()
    targets = real_logic.find_required_truths(name, [axiom.formula for axiom in axioms], rounded)
    cross_entropy = binary_cross_entropy_with_logits(values, targets, reduction="sum")
    return cross_entropy + _compute_axiom_loss(axioms, rounded, logits)


def _build_adam_step(parameters: list[torch.Tensor]) -> Callable[[torch.Tensor], None]:
    """Return a function that takes one Adam step on a loss.

    It uses the functional API, because the class ``torch.optim.Adam`` takes a second to load.
    """
    first_moments = [torch.zeros_like(parameter) for parameter in parameters]
    second_moments = [torch.zeros_like(parameter) for parameter in parameters]
    step_counts = [torch.zeros(()) for _ in parameters]

    def take_step(loss: torch.Tensor) -> None:
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, parameters)]
        with torch.no_grad():
            adam(
                parameters,
                gradients,
                first_moments,
                second_moments,
                [],
                step_counts,
                **_ADAM_OPTIONS,
            )

    return take_step
