"""Resolve a name to a domain: a built-in one, a file, a registered object or a Gymnasium id."""

import re
from functools import cache
from importlib import import_module
from pathlib import Path

import gymnasium as gym

from ruleshield.envs.custom import define
from ruleshield.envs.domain import Domain
from ruleshield.envs.domain_file import execute_domain_source, translate_domain_errors
from ruleshield.envs.failure_ambiguity import is_ambiguity_allowed
from ruleshield.envs.settings import DomainSettings, is_domain_file
from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.file_io import read_text

#: The module of each built-in domain. It defines ``build_domain(settings)``.
DOMAINS = {
    "crossroad": "crossroad.domain",
    "frozenlake": "frozenlake.domain",
    "collect": "collect.domain",
    "mario": "mario.domain",
    "nao": "nao.domain",
}

#: Marks the name of a ``Domain`` that a script passed in. It is stored in config.yaml.
_OBJECT_NAME_SUFFIX = " (an object)"
_GYMNASIUM_VERSION_PATTERN = re.compile(r"-v\d+$")

_source_by_name: dict[str, str] = {}
_domain_by_name: dict[str, Domain] = {}


def find_domain(name: str, settings: DomainSettings = DomainSettings()) -> Domain:
    """Return the domain called ``name``.

    Args:
        name: A key of ``DOMAINS``, the path of a domain file, or a Gymnasium id. A file is
            executed, so pass a name from a stored run through ``resolve_stored_domain`` first.
        settings: The options of the built-in domains.
    """
    domain = _load_domain(name, settings)
    settings.check_domain(name)
    return domain


def read_domain_source(name: str) -> str:
    """Return the text of the domain file ``name``, or "" for any other kind of domain."""
    if name in _source_by_name:
        return _source_by_name[name]
    if not is_domain_file(name):
        return ""
    path = Path(name).expanduser()
    if not path.exists():
        candidates = _list_sibling_python_files(name)
        raise RuleshieldError(format_unknown_name_error("domain file", name, candidates))
    return read_text(path)


def register_domain_source(name: str, source: str) -> None:
    """Make ``find_domain`` use ``source``, unless it is empty, and not read the file ``name``."""
    if source:
        _source_by_name[name] = source


def get_domain_name(domain: Domain | str) -> str:
    """Return a name for ``find_domain``. A ``domain`` object is registered in this process."""
    if isinstance(domain, str):
        return domain
    name = domain.name + _OBJECT_NAME_SUFFIX
    _domain_by_name[name] = domain
    return name


def resolve_stored_domain(stored_name: str, requested_name: str) -> str:
    """Return the domain name with which to open a stored run, without trusting it to select code.

    Args:
        stored_name: The name in the run's files. It is returned unless it refers to user code.
        requested_name: The name that the user passed, or "". It replaces a name of user code.

    Raises:
        RuleshieldError: ``stored_name`` refers to user code, and ``requested_name`` does not.
    """
    if not _is_user_code(stored_name):
        return stored_name
    if not _is_user_code(requested_name):
        raise RuleshieldError(
            f"this run's domain is the code in {stored_name!r}, which is never executed "
            "automatically. If you trust it, pass the file explicitly: as the DOMAIN of `train`, "
            "with --domain, or as domain:= on a graph"
        )
    return requested_name


def _load_domain(name: str, settings: DomainSettings) -> Domain:
    if name in DOMAINS:
        return import_module(f"ruleshield.envs.{DOMAINS[name]}").build_domain(settings)
    if name in _domain_by_name:
        return _domain_by_name[name]
    if is_domain_file(name):
        return execute_domain_source(name, read_domain_source(name))
    if name not in gym.registry:  # gym.make("module:id") would import code that a run's files name
        candidates = [*DOMAINS, *gym.registry, *_list_sibling_python_files(name)]
        message = format_unknown_name_error("domain", name, candidates)
        if _GYMNASIUM_VERSION_PATTERN.search(name):
            message += " A third-party environment requires a domain file that imports its package."
        raise RuleshieldError(message)
    return _define_registered_env(name, is_ambiguity_allowed())


@cache
def _define_registered_env(env_id: str, allows_ambiguity: bool) -> Domain:
    """Return the default domain of ``env_id``. ``allows_ambiguity`` is only a cache key."""
    try:
        return define(env_id)
    except RuleshieldError:
        raise
    except Exception:  # a third-party environment may raise anything
        with translate_domain_errors(env_id):
            raise


def _is_user_code(name: str) -> bool:
    return is_domain_file(name) or name.endswith(_OBJECT_NAME_SUFFIX)


def _list_sibling_python_files(path: str) -> list[str]:
    return sorted(map(str, Path(path).parent.glob("*.py")))
