"""Load a task directory in Popper's format."""

import re
from pathlib import Path

import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.file_io import read_text
from ruleshield.ilp.background import Background
from ruleshield.ilp.examples import ExampleSet
from ruleshield.ilp.learner import LearningResult
from ruleshield.ilp.popper.bias_file import DEFAULT_TYPE, read_bias
from ruleshield.ilp.popper.facts import NonGroundError, read_facts
from ruleshield.ilp.popper.prolog_background import PrologBackground
from ruleshield.ilp.type_inference import infer_argument_types
from ruleshield.logic.builtins import RESERVED_PREDICATES
from ruleshield.logic.formatter import format_clause, format_term
from ruleshield.logic.parser import PrologSyntaxError
from ruleshield.logic.terms import PredicateKey, format_indicator

#: The size limit of bk.pl and of exs.pl.
MAX_FILE_BYTES = 256 << 20

_SHEBANG_LINE = re.compile(r"\A#.*")

# Names that SWI-Prolog's library may define. Other undefined names do not justify starting Prolog.
_LIBRARY_PREDICATE = re.compile(
    r"""succ|plus|between|dif|abs|divmod|not|is_list|is_set|append|prefix|select(chk)?|nextto|delete
    |nth[01]|last|reverse|permutation|flatten|clumped|subseq|member(chk)?|subset|subtract|union
    |intersection|numlist|sumlist|msort|pairs_\w+|ord_\w+|list_to_\w+|\w+_list|\w+_member
    |(proper|same)_length|(atom|atomic|string|char|term|sub|number|upcase|downcase)_\w+""",
    re.VERBOSE,
)


class PopperTask:
    """The bias, background knowledge and examples in ``task_directory``.

    Attributes:
        prolog: The Prolog module of the task, or None if its files contain only ground facts.
    """

    def __init__(self, task_directory: Path) -> None:
        if not task_directory.is_dir():
            raise RuleshieldError(
                f"{task_directory} is not a directory with bk.pl, exs.pl and bias.pl"
            )
        self.bias = read_bias(task_directory / "bias.pl")
        self.background = Background()
        self.examples = ExampleSet(self.bias.head.key, self.background.symbols)
        self.prolog: PrologBackground | None = None
        self._background_path = task_directory / "bk.pl"
        self._examples_path = task_directory / "exs.pl"
        background_text = _read_source(self._background_path)
        examples_text = _read_source(self._examples_path)

        try:
            facts = self._read_background_facts(background_text)
            self._check_no_library_predicates(facts)
            self._add_facts(facts)
        except (NonGroundError, PrologSyntaxError):
            self._consult_background(background_text)
        try:
            self._add_examples(examples_text)
        except (NonGroundError, PrologSyntaxError):
            prolog = self.prolog or self._consult_background(background_text)
            declarations = ":- dynamic pos/1, neg/1. "
            prolog.module.consult(declarations + examples_text, str(self._examples_path))
            self._add_examples(prolog.format_answers([("pos", 1), ("neg", 1)]))

        predicates = self.bias.head, *self.bias.body
        types = {type_name for predicate in predicates for type_name in predicate.types}
        if types == {DEFAULT_TYPE} and not self.background.solvers:
            self.bias = infer_argument_types(self.bias, self.background, self.examples.values)

    @property
    def undefined_predicates(self) -> list[PredicateKey]:
        """The body predicates that bk.pl does not define. They are false."""
        keys = (predicate.key for predicate in self.bias.body)
        return [key for key in keys if key not in self.background]

    def recount_with_prolog(self, result: LearningResult) -> LearningResult:
        """Return ``result`` with counts from running its program, if the task uses Prolog."""
        prolog = self.prolog
        if prolog is None or not result.clauses:
            return result
        positives = self._format_examples(self.examples.labels)
        negatives = self._format_examples(~self.examples.labels)
        prolog.module.consult("\n".join(map(format_clause, result.clauses)), "the learned program")
        true_positives = prolog.count_provable_goals(positives)
        false_positives = prolog.count_provable_goals(negatives)
        return result._replace(
            true_positives=true_positives,
            false_negatives=len(positives) - true_positives,
            true_negatives=len(negatives) - false_positives,
            false_positives=false_positives,
        )

    def _format_examples(self, mask: np.ndarray) -> list[str]:
        return list(map(self.examples.format_example, np.flatnonzero(mask).tolist()))

    def _read_background_facts(self, text: str) -> dict[PredicateKey, np.ndarray]:
        facts = read_facts(text, str(self._background_path), self.background.symbols)
        if _quote_key(self.bias.head.key) in facts:
            raise self._build_target_defined_error()
        return facts

    def _check_no_library_predicates(self, facts: dict[PredicateKey, np.ndarray]) -> None:
        """Raise ``NonGroundError`` if a body predicate may be provided by Prolog itself."""
        for predicate in self.bias.body:
            has_facts = _quote_key(predicate.key) in facts
            may_be_in_library = not has_facts and _LIBRARY_PREDICATE.fullmatch(predicate.name)
            if predicate.key in RESERVED_PREDICATES or may_be_in_library:
                raise NonGroundError

    def _add_facts(self, facts: dict[PredicateKey, np.ndarray]) -> None:
        for predicate in self.bias.body:
            quoted_key = _quote_key(predicate.key)
            if quoted_key in facts and predicate.key not in self.background:
                self.background.add_encoded(predicate.key, facts[quoted_key])

    def _consult_background(self, text: str) -> PrologBackground:
        """Load ``text`` into Prolog. Copy out ground facts, and solve the rest on demand."""
        prolog = self.prolog = PrologBackground()
        prolog.module.consult(text, str(self._background_path))
        if prolog.has_clauses(self.bias.head.key):
            raise self._build_target_defined_error()
        body_keys = [predicate.key for predicate in self.bias.body]
        defined_keys = list(filter(prolog.is_defined, body_keys))
        for key in set(body_keys).difference(defined_keys):
            prolog.declare_dynamic(key)
        fact_keys = list(filter(prolog.has_only_ground_facts, defined_keys))
        self._add_facts(self._read_background_facts(prolog.format_answers(fact_keys)))
        self.background.solvers = {
            key: prolog.solve_calls for key in defined_keys if key not in fact_keys
        }
        return prolog

    def _build_target_defined_error(self) -> RuleshieldError:
        target = format_indicator(self.bias.head.key)
        return RuleshieldError(f"{self._background_path} defines {target}, which is the head_pred")

    def _add_examples(self, text: str) -> None:
        path = self._examples_path
        symbols = self.background.symbols
        head_key = self.bias.head.key
        examples = read_facts(text, str(path), symbols, is_example_file=True)
        for (label, field_count), fields in examples.items():
            name_ids, values = fields[0], fields[1:]
            arity = field_count - 1
            for name in symbols.decode(np.unique(name_ids).tolist()):
                if (name, arity) != _quote_key(head_key):
                    raise RuleshieldError(
                        f"{path} has examples of {name}/{arity}, "
                        f"but head_pred declares {format_indicator(head_key)}"
                    )
            self.examples.add_encoded(values, np.full(len(name_ids), label == "pos"))
        if not self.examples.labels.any():
            raise RuleshieldError(f"{path} has no positive example, so there is nothing to learn")


def _read_source(path: Path) -> str:
    return _SHEBANG_LINE.sub("", read_text(path, MAX_FILE_BYTES))


def _quote_key(key: PredicateKey) -> PredicateKey:
    """Return ``key`` with its name as Prolog text, which is how ``read_facts`` returns it."""
    name, arity = key
    return format_term(name), arity
