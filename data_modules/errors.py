"""The errors that users can put right themselves."""


class InputError(Exception):
    """A mistake in a setting or a file. The message names the cause and the remedy."""


class UnreadableError(InputError):
    """One image or video cannot be decoded. A run names it, counts it and carries on."""


def check_version(path: object, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {newest}. "
            "Upgrade lightning_fas."
        )
