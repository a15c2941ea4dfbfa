"""Signs pickles with a secret of the user's, since loading someone else's could run any code."""

import functools
import hmac
import secrets

import filelock
import platformdirs

_SIZE = 32


def signed(content: bytes) -> bytes:
    return content and hmac.digest(_secret(), content, "sha256") + content


def verified(stored: bytes) -> bytes | None:
    """What `signed` was given, if that was in this account."""
    content = stored[_SIZE:]
    return content if content and hmac.compare_digest(signed(content), stored) else None


@functools.cache
def _secret() -> bytes:
    try:
        file = platformdirs.user_cache_path("tdax", ensure_exists=True) / "secret"
        with filelock.FileLock(file.with_suffix(".lock")):
            file.touch(0o600)
            if len(file.read_bytes()) != _SIZE:
                file.write_bytes(secrets.token_bytes(_SIZE))
            return file.read_bytes()
    except OSError:  # With nowhere to keep it, only this process can go on from a checkpoint.
        return secrets.token_bytes(_SIZE)
