"""Execute a user's domain file, and report its exceptions with their line numbers."""

import pkgutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

from ruleshield.envs.domain import Domain
from ruleshield.envs.failure_ambiguity import is_ambiguity_allowed
from ruleshield.errors import RuleshieldError, SourceError

_domain_directories: set[Path] = set()


def execute_domain_source(filename: str, source: str) -> Domain:
    """Execute ``source`` and return its variable ``domain``. The result is cached.

    Args:
        filename: The file's path, for error messages. Modules in its directory become importable.
        source: The file's text.
    """
    return _execute_source(filename, source, is_ambiguity_allowed())


@cache
def _execute_source(filename: str, source: str, allows_ambiguity: bool) -> Domain:
    """``allows_ambiguity`` is only a part of the cache key."""
    module = ModuleType("ruleshield_domain")
    module.__file__ = filename
    _add_import_directory(Path(filename).expanduser().resolve().parent)
    sys.modules[module.__name__] = module  # dataclasses look up their module there
    try:
        with translate_domain_errors(filename):
            exec(compile(source, filename, "exec"), vars(module))
    finally:
        # cloudpickle then serialises the functions by value, for a vector environment's workers.
        del sys.modules[module.__name__]
    domain = vars(module).get("domain")
    if not isinstance(domain, Domain):
        raise RuleshieldError(f"{filename} must define `domain = ruleshield.define(...)`")
    return domain


def _add_import_directory(directory: Path) -> None:
    """Add ``directory`` to ``sys.path``, unless another domain's module shadows one of its own."""
    for module_info in pkgutil.iter_modules([str(directory)]):
        imported_module = sys.modules.get(module_info.name)
        imported_path = Path(getattr(imported_module, "__file__", None) or "/")
        import_roots = imported_path.parents[:2]  # of a module, or of a package's __init__.py
        if conflicts := _domain_directories.intersection(import_roots) - {directory}:
            raise RuleshieldError(
                f"{conflicts.pop()} and {directory} both have a module {module_info.name}; "
                "rename one"
            )
    _domain_directories.add(directory)
    if str(directory) not in sys.path:
        sys.path.append(str(directory))


@contextmanager
def translate_domain_errors(domain_name: str) -> Iterator[None]:
    """Convert any exception to a RuleshieldError that is attributed to ``domain_name``.

    If that is a file in the traceback, the error has the line number of its innermost frame.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, SyntaxError) and error.filename == domain_name:
            raise SourceError(domain_name, error.lineno or 1, error.msg) from None
        is_user_error = isinstance(error, RuleshieldError)
        message = str(error) if is_user_error else f"{type(error).__name__}: {error}"
        line_numbers = [
            line_number
            for frame, line_number in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename == domain_name
        ]
        if line_numbers:
            raise SourceError(domain_name, line_numbers[-1], message) from error
        raise RuleshieldError(f"{domain_name}: {message}") from error
