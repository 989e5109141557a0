"""One subpackage for each experimental protocol.

In each, ``study.plan_study`` returns a ``StudyPlan``, ``trials`` has the functions that run on
workers, and ``report`` turns their results into a ``StudyReport``. ``report`` is imported only once
there are results, because matplotlib is slow to import.
"""

#: The protocol of each built-in study.
PROTOCOL_BY_STUDY = {"mario": "mario", "nao": "nao", "ltn-colours": "ltn", "ltn-scenarios": "ltn"}
#: The protocol of any other name, which is a domain or a YAML file.
DEFAULT_PROTOCOL = "novelty"
