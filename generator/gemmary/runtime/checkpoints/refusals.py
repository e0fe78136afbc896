"""The three reasons for which a checkpoint is refused."""

from gemmary.errors import OperandError, Status


def unsupported(message: str) -> OperandError:
    return OperandError(Status.NOT_SUPPORTED, message)


def invalid(message: str) -> OperandError:
    return OperandError(Status.INVALID_PROBLEM, message)


def wrong_type(message: str) -> OperandError:
    return OperandError(Status.INVALID_DATA_TYPE, message)
