"""This folder starts, times and schedules outside commands, on this machine or on a cluster."""
