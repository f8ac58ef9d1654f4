"""Estimators in scikit-learn's form: regression, conditional distributions, learning on bags."""
