"""What the tests of paired variables share: their features, permutations and regressions."""
