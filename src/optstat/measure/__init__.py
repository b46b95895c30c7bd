"""Compile sources and run kernels under several systems, and make a Run of each system.

replay/ and versus/ hold the two commands, and measurement.py the set-up that they share. compilers/ makes one
compile, process/ starts and schedules commands, probes/ takes the untimed measurements, and output/ stores
the Runs. runtime/ and workers/ hold the code that runs inside the measured processes.
"""
