"""The ADC agent and its concept discovery (Tenorio-González and Morales)."""
