"""Turn the files of other tools into Runs, and write Runs in some of their formats.

`known` lists the readers, `recognising` finds the one for a file, and `inputs` calls it. A reader is a module
with the mark of its format, `FORMAT`, and a function `read(request)` that returns Runs.
Each folder holds the readers of one kind of tool, and `reading` holds what they share.
"""
