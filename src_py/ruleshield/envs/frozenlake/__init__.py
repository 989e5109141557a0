"""The FrozenLake domain, with an observable map (RDQ, section 9)."""
