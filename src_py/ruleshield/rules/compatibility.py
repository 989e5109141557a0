"""Check that a rule file matches the domain in which it is enforced."""

from ruleshield.errors import RuleshieldError
from ruleshield.scene.vocabulary import Vocabulary


def check_vocabulary_compatible(
    file_vocabulary: Vocabulary, domain_vocabulary: Vocabulary, source: object
) -> None:
    """Reject a rule file whose rules would forbid the wrong actions, or could never fire.

    Args:
        file_vocabulary: The vocabulary that the file declares.
        domain_vocabulary: The domain's. If it has no classes, classes and unit are not checked.
        source: The file's name, for the error message.

    Raises:
        RuleshieldError: The actions, the measures or the unit differ, or no class is shared.
    """
    for sort in ("action", "measure"):
        expected, actual = domain_vocabulary.sorts[sort], file_vocabulary.sorts[sort]
        if expected != actual:
            raise RuleshieldError(
                f"{source}: this domain's {sort}s are, in order: {', '.join(expected) or 'none'}; "
                f"the file declares: {', '.join(actual) or 'none'}"
            )
    if not domain_vocabulary.classes:
        return
    file_classes = set(map(domain_vocabulary.resolve_class, file_vocabulary.classes))
    if file_classes and file_classes.isdisjoint(domain_vocabulary.classes):
        raise RuleshieldError(
            f"{source}: this domain's classes are {', '.join(domain_vocabulary.classes)}; "
            "`ruleshield rules map` transfers rules from another domain"
        )
    if domain_vocabulary.unit != file_vocabulary.unit:
        raise RuleshieldError(
            f"{source}: this domain's unit is {domain_vocabulary.unit}, not {file_vocabulary.unit}"
        )
