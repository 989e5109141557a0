"""Objects, the relation vocabulary, and the extraction of relations from a scene."""
