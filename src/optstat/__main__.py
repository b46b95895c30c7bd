"""Run the command line as `python -m optstat`."""

from optstat.cli.start import main_and_leave

main_and_leave()
