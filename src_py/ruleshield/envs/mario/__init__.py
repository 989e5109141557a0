"""Super Mario Bros, levels 1-1 to 1-4 (RDQ, section 9)."""
