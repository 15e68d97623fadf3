"""Writes one file. It appears whole or not at all: a finished draft is given its name in a single step."""

import errno
import hashlib
import os
from contextlib import ExitStack

from ledger import exact_json
from recovery.connectors.base import Halted, LastCheck, Request
from recovery.connectors.files import folder
from recovery.connectors.files.config import Write
from recovery.connectors.results import Answered, NotSent, SendResult, Unknown

# Waiting cures none of these, and each is reported before anything changes.
_NEEDS_PERSON = {errno.EACCES, errno.EPERM, errno.EROFS, errno.EXDEV, errno.ENOTDIR, errno.ENOTSUP, errno.EINVAL}
_CHANGED_NOTHING = _NEEDS_PERSON | {errno.ENOENT, errno.ENOSPC, errno.EDQUOT, errno.EISDIR}


def write(root_path: str, order: Write, request: Request, last_check: LastCheck) -> SendResult:
    *folders, name = order.path.split("/")
    digest = hashlib.sha256(request.content).hexdigest()
    with ExitStack() as held:
        try:
            root = held.enter_context(folder.open_root(root_path))
        except OSError as error:
            return NotSent(f"The destination's folder cannot be opened: {reason(error)}.", needs_person=True)

        try:
            folder.remove_abandoned_drafts(root)
            draft_name, draft = held.enter_context(folder.draft(root, request.content))
            last_check()
            parent = held.enter_context(folder.open_below(root, folders, create=True))
            permissions = folder.permissions_of(parent, name)
            if order.overwrite and permissions is not None:
                os.fchmod(draft, permissions)  # a private file stays private
            folder.check_time(request.deadline)
        except Halted:
            return NotSent("The write was stopped before the file appeared.")
        except folder.Obstructed:
            return Answered("refused", "Nothing was written: a link, a folder or another file is in the way.")
        except OSError as error:
            return _not_written(error)

        summary = "The file was written."
        try:
            if order.overwrite:
                os.rename(draft_name, name, src_dir_fd=root, dst_dir_fd=parent)
            else:  # unlike a rename, a link fails if the name is taken
                os.link(draft_name, name, src_dir_fd=root, dst_dir_fd=parent)
        except FileExistsError:
            try:
                if folder.sha256_of(parent, name, deadline=request.deadline) != digest:
                    return Answered("refused", "Nothing was written: a different file already has that name.")
            except OSError as error:
                return _not_written(error)
            summary = "The same file was already there."
        except OSError as error:
            if error.errno in _CHANGED_NOTHING:
                return _not_written(error)
            return Unknown(f"The disk failed while the file was being put in place: {reason(error)}.")

        try:
            os.fsync(parent)
        except OSError as error:
            return Unknown(f"The file was put in place, but the disk may not have kept it: {reason(error)}.")
        return Answered("applied", summary, receipt(order.path, digest))


def receipt(path: str, digest: str) -> bytes:
    return exact_json.dumps({"path": path, "sha256": digest}).encode()


def reason(error: OSError) -> str:
    """The system's words for it, without the path."""
    return (error.strerror or "it failed").lower()


def _not_written(error: OSError) -> NotSent:
    return NotSent(f"The file could not be written: {reason(error)}.", needs_person=error.errno in _NEEDS_PERSON)
