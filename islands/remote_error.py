"""An error in the form in which it crosses a process boundary."""

import traceback

from msgspec import Struct

from islands.errors import InputError, IslandsError, translate_error


class RemoteError(Struct, tag="Failure", array_like=True):
    """The message and exit status of an exception that another process raised.

    The tag and the fields are the same in every protocol version, so that a job can explain to a
    job of another release why it rejects it.
    """

    message: str
    exit_status: int

    @classmethod
    def from_exception(
        cls, error: BaseException, origin: str, *, is_remote: bool = True
    ) -> "RemoteError":
        """Serialize an exception. One that indicates a bug keeps its traceback.

        Args:
            error: The exception.
            origin: The process that raised it, such as "rank 3".
            is_remote: False in the process that prints the message. A failure of the environment,
                such as a full disk, is then not prefixed with `origin`.
        """
        if isinstance(error, IslandsError):
            return cls(str(error), error.exit_status)
        if translated := translate_error(error):
            message = f"{origin}: {translated}" if is_remote else str(translated)
            return cls(message, translated.exit_status)
        details = "".join(traceback.format_exception(error)).rstrip()
        return cls(f"{origin} failed:\n{details}", IslandsError.exit_status)

    def to_exception(self) -> IslandsError:
        """Return an exception with this message and exit status."""
        error_type = InputError if self.exit_status == InputError.exit_status else IslandsError
        return error_type(self.message)
