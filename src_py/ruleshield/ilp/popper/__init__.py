"""Tasks in the format of the Popper system: bk.pl, exs.pl and bias.pl."""
