from optstat.cli.app import main

main()
