"""Multi-run experiments.

``runner.run_study`` is the entry point. A protocol under ``protocols`` turns the user's settings
into jobs (``spec``, ``jobs``), ``scheduler`` runs those on local processes or on Ray
(``executors``), and ``results`` writes the protocol's report.
"""
