"""Whether a listed file is still the one that its token stands for."""

from icelift.storage import Stores


def has_changed(stores: Stores, path: str, size: int, token: str, *, by_token: bool) -> bool:
    """Tokens that come from a log say nothing of the file itself, so those files go by size alone."""
    now = stores.at(path).stat(path)
    # A text file's token ends in its SerDe's settings.
    return now is None or now.size != size or (by_token and not f"{token}:".startswith(f"{now.token}:"))
