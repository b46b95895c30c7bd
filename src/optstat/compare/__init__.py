"""Compare Runs: match their rows, judge each change, and hold the result against a gate."""
