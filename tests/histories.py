"""Make a git repository with a long history, for the tests and the benchmarks of `build --bisect`."""

import subprocess
from pathlib import Path


def history(root, trees, subjects=None, parents=None):
    """Commit each of `trees`, a dictionary of texts by path, to `main`, and return the ids of the commits.

    `subjects` and `parents` say by a commit's position what differs from `change N` after the commit before.
    """
    Path(root).mkdir(parents=True)
    stream = []
    for position, tree in enumerate(trees):
        subject = (subjects or {}).get(position, f"change {position}")
        first, *merged = (parents or {}).get(position, [position - 1])
        stream += [
            f"commit refs/heads/main\nmark :{position + 1}\n",
            f"committer Ada Author <ada@example.com> {10**9 + position} +0000\n",
            _data(subject),
            f"from :{first + 1}\n" * (first >= 0),
            *(f"merge :{parent + 1}\n" for parent in merged),
            "deleteall\n",
            *(f"M 644 inline {path}\n{_data(text)}" for path, text in tree.items()),
        ]
    git = ["git", "-C", root]
    subprocess.run([*git, "init", "-q", "-b", "main"], check=True)
    marks = [f"get-mark :{position + 1}\n" for position in range(len(trees))]
    text = "".join([*stream, *marks]).encode(errors="surrogateescape")
    ids = subprocess.run([*git, "fast-import", "--quiet"], input=text, capture_output=True, check=True).stdout
    subprocess.run([*git, "reset", "-q", "--hard"], check=True)
    return ids.decode().split()


def _data(text):
    return f"data {len(text.encode(errors='surrogateescape'))}\n{text}\n"
