"""Tell real changes of noisy metrics from noise."""
