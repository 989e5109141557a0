"""Rule sets, rule files and the compiled shield. Imports neither torch nor Prolog."""
