"""Search files for bytes, by other means than the product's own scan."""

import json
import subprocess
import sys

# In a process of its own, since reading SQLite's files here would drop this one's locks.
SEARCH = """
import json, os, sys
folders, needles = json.load(sys.stdin)
needles = [bytes.fromhex(needle) for needle in needles]
for path in (os.path.join(d, n) for top in folders for d, _, names in os.walk(top) for n in names):
    try:
        content = open(path, "rb").read()
    except FileNotFoundError:
        continue
    if any(needle in content for needle in needles):
        print(path)
"""


def files_with(contents, folders):
    needles = [c[at : at + 32].hex() for c in contents for at in (len(c) // 5, len(c) * 3 // 5)]
    asked = json.dumps([list(map(str, folders)), needles])
    search = [sys.executable, "-c", SEARCH]
    return subprocess.run(search, input=asked, capture_output=True, text=True, check=True).stdout
