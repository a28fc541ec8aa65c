"""What can go wrong."""

import errno
from typing import Any


class StockadeError(Exception):
    """A request was not carried out. The message names the cause and the fix."""

    code = "internal"
    """The kind of cause, such as `not_permitted`. Unless it is `unconfirmed`, nothing ran."""

    def __str__(self) -> str:
        return str(self.args[0])


class NotPermitted(StockadeError):
    """The policy or the token does not allow it, or a person has said no."""

    code = "not_permitted"


class ApprovalRequired(NotPermitted):
    """A person has to answer first. Repeating the call waits for that."""

    code = "approval_required"
    approval_id = ""


class SessionGone(StockadeError):
    """The session was never made, has been dropped, or has expired."""

    code = "no_session"


class ConnectionLost(StockadeError, ConnectionError):
    """The server cannot be reached. With the code `unconfirmed`, the request may have taken effect."""

    code = "unreachable"


class NotReached(StockadeError, TimeoutError):
    """What `wait_for` waited for has not come. The message has the job's latest output."""

    code = "not_reached"


class OutputLost(StockadeError):
    """A part of the output was not kept, so it cannot be given whole."""

    code = "output_lost"


class FileError(StockadeError, OSError):
    pass


class FileMissing(FileError, FileNotFoundError):
    pass


class FileInTheWay(FileError, FileExistsError):
    pass


class FileIsFolder(FileError, IsADirectoryError):
    pass


class FileIsNoFolder(FileError, NotADirectoryError):
    pass


class FileForbidden(FileError, NotPermitted, PermissionError):
    pass


class PortClosed(FileError, ConnectionRefusedError):
    pass


# So that `except FileNotFoundError` works as it does for a local file.
BY_ERRNO: dict[int, type[FileError]] = {
    errno.ENOENT: FileMissing,
    errno.EEXIST: FileInTheWay,
    errno.EISDIR: FileIsFolder,
    errno.ENOTDIR: FileIsNoFolder,
    errno.EACCES: FileForbidden,
    errno.EPERM: FileForbidden,
    errno.EROFS: FileForbidden,
    errno.ECONNREFUSED: PortClosed,
}
BY_CODE: dict[str, type[StockadeError]] = {
    "not_permitted": NotPermitted,
    "denied": NotPermitted,
    "approval_required": ApprovalRequired,
    "no_session": SessionGone,
    "file_system": FileError,
}


def error_of(problem: dict[str, Any]) -> StockadeError:
    kind = BY_ERRNO.get(problem["errno"], FileError) if "errno" in problem else BY_CODE.get(problem["code"])
    error = (kind or StockadeError)(problem["message"])
    error.code = problem["code"]
    if isinstance(error, OSError):
        error.errno = problem.get("errno")
    if isinstance(error, ApprovalRequired):
        error.approval_id = problem["approval_id"]
    return error


def unconfirmed(message: str) -> ConnectionLost:
    error = ConnectionLost(message)
    error.code = "unconfirmed"
    return error
