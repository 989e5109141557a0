"""The test bed: a wheeled base in MuJoCo, among walls, boxes and people."""
