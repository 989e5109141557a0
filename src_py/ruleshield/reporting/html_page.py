"""Rendering of the Jinja templates in ``templates/``."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=PackageLoader("ruleshield.reporting", "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_template(template_name: str, **values: Any) -> str:
    """Render the file ``template_name`` with ``values``, which are escaped unless ``Markup``."""
    return _ENVIRONMENT.get_template(template_name).render(values)
