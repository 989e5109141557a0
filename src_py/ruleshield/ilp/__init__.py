"""The general inductive logic programming (ILP) engine."""
