"""The Mario protocol: train on level 1-1, then transfer to the other levels."""
