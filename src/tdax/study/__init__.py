"""Many runs: their plan, their scheduling and the folder that stores them."""
