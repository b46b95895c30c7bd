"""Turn the files of other tools into Runs, and write Runs in some of their formats.

`inputs` recognises a file and hands it to a reader. A reader is a module with a function `read(request)` that
returns Runs. Each folder holds the readers of one kind of tool, and `reading` holds what they share.
"""
