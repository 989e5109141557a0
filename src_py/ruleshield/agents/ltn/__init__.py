"""The LTN agents, their first-order axioms and the Logic Tensor Network."""
