"""Run the command line as `python -m optstat`."""

from optstat.cli.start import main

main()
