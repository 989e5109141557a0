"""The LTN protocols: sequences of colour changes and of scenario changes."""
