"""Make one file and one test script that show a change without the project, for a bug report or a reducer."""
