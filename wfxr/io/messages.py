"""Short messages to people, through Apprise. A receiver's URL is a secret, and is never shown."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256

from wfxr.errors import InputError, needing

MOST_CHARACTERS = 2000  # of a message, unless its service takes fewer
FOLLOWS = "\n\n{:,} more will follow."


class Receiver:
    """A service that messages go to, known by its number among the user's."""

    def __init__(self, url: str, number: int) -> None:
        with needing("notify"), _unlogged():
            from apprise import Apprise

            self._service = Apprise.instantiate(url)
        if self._service is None:
            raise InputError(
                f"Apprise cannot use URL {number} of --notify (WFXR_NOTIFY). Expected one such as "
                "ntfys://ntfy.sh/TOPIC or tgram://TOKEN/CHAT."
            )
        self.number, self._apprise = number, Apprise(self._service)
        self.key = sha256(url.encode()).hexdigest()[:4]  # too short to give the URL away

    def send(self, title: str, paragraphs: Sequence[str]) -> int:
        """Send as many paragraphs as fit one message, as plain text. Returns how many arrived."""
        # A space of no width keeps a name such as @everyone from calling anyone.
        texts = [" ".join(text.replace("@", "@\u200b").split()) for text in paragraphs]
        room = min(self._service.body_maxlen, MOST_CHARACTERS) - len(title + FOLLOWS)  # type: ignore[union-attr]
        count = 1
        while count < len(texts) and len("\n\n".join(texts[: count + 1])) <= room:
            count += 1
        body = "\n\n".join(texts[:count])[:room]
        body += FOLLOWS.format(len(texts) - count) * (count < len(texts))
        with _unlogged(), suppress(Exception):  # whose text may hold the URL
            if self._apprise.notify(body, title, "warning", body_format="text"):
                return count
        return 0


@contextmanager
def _unlogged() -> Iterator[None]:
    """Apprise and urllib3 log parts of a URL."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(level)
