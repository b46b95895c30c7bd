"""Probes take the measurements that would disturb a timing, each in a compile or a run of its own."""
