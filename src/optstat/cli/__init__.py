"""Define the command line, with one thin module for each command.

`start` is the entry point and `app` lists the commands. `flags/` declares the flags that commands share, and
`output/` prints their results. A command imports heavy libraries only when it runs, so that --help is quick.
"""
