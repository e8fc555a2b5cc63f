"""What a rule is written with: specs, dtypes, plans, steps, gradients and samples."""
