"""The owner of a training set, who changes it behind Vestige's back."""

import io
import os
import tarfile
from itertools import count

from tests import tiny
from tests.histories.office import NotNowError
from tests.service.sets import as_records, as_tar, files_in, write

CAST = {"ann": 1, "bob": 2, "cy": 3}
# Two for each volume. They never ask for anything, and their files are never moved.
CROWD = {"v": 11, "w": 12, "x": 13, "y": 14}
KINDS = ("folders", "manifest", "tar", "rec")
MANIFEST = "m.csv"


def person_of(label):
    return label.removesuffix("-2")


class Owner:
    """A pack is made from a folder that lies elsewhere."""

    def __init__(self, folder, kind):
        self.kind, self.is_packed, self._numbers = kind, kind in ("tar", "rec"), count()
        self.root, self._away = folder / "sets" / "set", folder / "away"
        self._outside = folder / "outside"
        self.location = self.root.with_suffix(f".{kind}") if self.is_packed else self.root
        self.whose, self._unmounted, self.changes, self._labels = {}, None, 0, set()
        self._outside.mkdir()
        self.root.mkdir(parents=True)
        self._keep_rows([])
        for who in (*CAST, *CAST, *CROWD):
            self.add(who)

    def identifier(self, who):
        return str(sorted(CAST | CROWD).index(who)) if self.kind == "rec" else who

    # What is so

    def files(self):
        """With those on a volume that is not mounted."""
        found = files_in(self.root)
        if self._unmounted is not None:
            found |= {f"{self._unmounted}{n}": held for n, held in files_in(self._away).items()}
        return {name: held for name, held in found.items() if name != MANIFEST}

    def rows(self):
        if self.kind != "manifest":
            return [(name, name.split("/")[0]) for name in self.files() if "/" in name]
        return [tuple(row.split(",")) for row in (self.root / MANIFEST).read_text().split()[1:]]

    def filed(self):
        """Each content that is filed, with the label. A folder without photos is no label."""
        files, rows = self.files(), self.rows()
        labels = {label for name, label in rows if name.endswith(".png") and label[0] != "."}
        return {(files[name], label) for name, label in rows if name in files and label in labels}

    def archived(self):
        archives = (held for name, held in self.files().items() if name.endswith(".tgz"))
        return {content for held in archives for content in _members(held)}

    def linked_outside(self):
        return set(files_in(self._outside).values())

    def hard_linked(self):
        """Of those, the ones that are still one file with one in the set."""
        inside = {path.stat().st_ino for path in self.root.rglob("*")}
        return {p.read_bytes() for p in self._outside.iterdir() if p.stat().st_ino in inside}

    def names(self, suffix=""):
        """Those that the owner may move."""
        theirs = (name for name, held in self.files().items() if self.whose.get(held) in CAST)
        return sorted(name for name in theirs if name.endswith(suffix))

    @property
    def is_mounted(self):
        return self._unmounted is None

    # What they do

    def add(self, who, label=None):
        content = tiny.photo((CAST | CROWD)[who], number := next(self._numbers))
        self.whose[content] = who
        self._put(name := f"{self._folder(label or who)}/{number}.png", content)
        self._keep_rows([*self.rows(), (name, label or who)])

    def add_sidecar(self, photo):
        self._check(self.kind != "rec" and photo in self.names(".png"))
        content = f"\0a latent of {photo}, {next(self._numbers)}".encode()
        self.whose[content] = self.whose[self.files()[photo]]
        self._put(photo.replace(".png", ".npz"), content)

    def delete(self, name):
        self._check(name in self.files())
        (self.root / name).unlink()
        self._keep_rows([row for row in self.rows() if row[0] != name])

    def move(self, name, label, is_copy=False):
        """Under another label, or into a hidden folder."""
        self._check(self.kind != "rec" and name in self.names())
        content, target = self.files()[name], f"{self._folder(label)}/{name.split('/')[-1]}"
        self._check(target not in self.files())
        self._put(target, content)
        is_listed = label[0] != "." and name.endswith(".png")
        self._keep_rows([*self.rows(), *[(target, label)] * is_listed])
        if not is_copy:
            self.delete(name)

    def relabel(self, who):
        self._check(self.kind != "rec")
        if self.kind == "manifest":
            self._keep_rows([(name, f"{who}-2" if x == who else x) for name, x in self.rows()])
            return
        for name in (name for name, label in self.rows() if label == who):
            self.move(name, f"{who}-2")

    def drop_rows(self, who):
        self._check(self.kind == "manifest")
        self._keep_rows([row for row in self.rows() if row[1] != who])

    def list_twice(self, name, label):
        self._check(self.kind == "manifest" and name in self.names(".png"))
        self._keep_rows([*self.rows(), (name, label)])

    def link(self, name, is_outside=False):
        self._check(not self.is_packed and name in self.names())
        (folder := self._outside if is_outside else self.root / ".cache").mkdir(exist_ok=True)
        self.changes += 1
        os.link(self.root / name, folder / f"link-{next(self._numbers)}")

    def pack(self):
        self._check(self.kind != "rec")
        files = {name: self.files()[name] for name in self.names()}
        self._put(f"data/{next(self._numbers)}.tgz", as_tar(files))

    def unmount(self, volume=0):
        self._check(not self.is_packed)
        self.changes += 1
        self._unmounted = f"vol{volume}/" * (self.kind == "manifest")
        (self.root / self._unmounted).rename(self._away)
        write(self.root / self._unmounted, {"NOT_MOUNTED": b""})

    def mount(self):
        if self.is_mounted:
            raise NotNowError
        (self.root / self._unmounted / "NOT_MOUNTED").unlink()
        self._away.replace(self.root / self._unmounted)
        self._unmounted, self.changes = None, self.changes + 1

    def obey(self, waiting, labels):
        """Do as a task says, and no more."""
        self._check(True)
        for name in (*waiting.get("files", ()), *waiting.get("unread", ())):
            self.delete(self.named(name))
        for name in waiting.get("links", ()):
            for link in list(self._outside.iterdir()):
                if link.read_bytes() == self.files().get(name):
                    link.unlink()
        bare = {(name, label) for name in waiting.get("rows", ()) for label in labels}
        self._keep_rows([row for row in self.rows() if row not in bare])

    def named(self, name):
        """The name in their own folder of what the set calls so."""
        if self.kind != "rec":
            return name
        return next((n for n in self.files() if n.endswith(f"/{name.split('/')[1][:-4]}.png")), "")

    def _folder(self, label):
        volume = "vol0" if person_of(label) in ("ann", "bob", "v", "w") else "vol1"
        return f"{volume}/{label}" if self.kind == "manifest" and label[0] != "." else label

    def _check(self, is_possible):
        if not (is_possible and self.is_mounted):
            raise NotNowError

    def _put(self, name, content):
        self._check(True)
        (self.root / name).unlink(missing_ok=True)
        write(self.root, {name: content})
        self._repack()

    def _keep_rows(self, rows):
        self._check(True)
        if self.kind == "manifest":
            lines = ["path,person", *map(",".join, dict.fromkeys(rows))]
            (self.root / MANIFEST).write_text("\n".join(lines))
        self._repack()

    def was_under(self, content):
        """Everybody whose label or folder it has ever had."""
        return {person_of(label) for held, label in self._labels if held == content}

    def _repack(self):
        self.changes, files = self.changes + 1, self.files()
        self._labels |= {(held, part) for name, held in files.items() for part in name.split("/")}
        self._labels |= {(files.get(name), label) for name, label in self.rows()}
        if self.is_packed:
            pack = as_records if self.kind == "rec" else lambda files: as_tar(files, "w")
            self.location.write_bytes(pack(self.files()))


def _members(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        return [opened.extractfile(member).read() for member in opened]
