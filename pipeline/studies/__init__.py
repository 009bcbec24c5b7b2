"""Many runs of one scenario: fits, samples and refinements."""
