from optstat.cli.start import main

main()
