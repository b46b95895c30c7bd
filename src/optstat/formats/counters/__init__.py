"""Dumps of hardware counters: AMD's, Nsight Compute's and perf's."""
