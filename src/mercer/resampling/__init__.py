"""What is exchangeable under the null, and the p-values that follow."""
