"""Prolog terms, their parser and formatter, Datalog evaluation, and a bridge to SWI-Prolog."""
