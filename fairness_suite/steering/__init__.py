"""Steering a model's default view toward one side, to test where drift comes from."""
