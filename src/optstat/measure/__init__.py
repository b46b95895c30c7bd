"""Compile sources and run kernels under several systems, and make a Run of each system.

replay/ and versus/ hold two commands, and measurement.py the set-up that they share. build.py holds the
third, whose steps are in project/, layouts/, running/ and hotspots/. compilers/ makes one compile, process/
starts and schedules commands, probes/ takes the untimed measurements, and output/ stores the Runs. runtime/
and workers/ hold the code that runs inside the measured processes.
"""
