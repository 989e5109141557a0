"""The Nao protocol: the conditions of the ADC paper, and the default ADC agent."""
