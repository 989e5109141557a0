"""Settings of the adaptive shield."""

from dataclasses import dataclass, replace

from ruleshield.config import declare_setting
from ruleshield.scene.vocabulary import Vocabulary


@dataclass(frozen=True)
class AdaptiveShieldSettings:
    """The ``shield.*`` settings."""

    enabled: bool = declare_setting(True, "Learn and enforce rules.")
    keep: bool = declare_setting(
        True, "Keep learned rules after a novelty; if false, remove all of them."
    )
    test: bool = declare_setting(True, "In simulation, test learned rules that block progress.")
    best_allowed: bool = declare_setting(
        True, "Replace a forbidden action with the best allowed one; if false, with a random one."
    )
    motion: bool = declare_setting(True, "Include relative motion in the relations.")
    field: float = declare_setting(
        0.0, "Half-width of a square field of view; 0 uses the domain's field.", low=0
    )
    lead: int = declare_setting(
        0,
        "Attribute a failure to this many steps before the point of no return; "
        "0 attributes it to the last action.",
        low=0,
    )
    history: int = declare_setting(
        100_000, "Minimum number of recent steps kept as evidence.", low=1
    )

    def restrict_vocabulary(self, vocabulary: Vocabulary) -> Vocabulary:
        """Return ``vocabulary`` with the ``motion`` and ``field`` settings applied."""
        if not self.motion:
            vocabulary = replace(vocabulary, horizon=0.0)
        if self.field:
            vocabulary = replace(vocabulary, field=(self.field, self.field))
        return vocabulary
