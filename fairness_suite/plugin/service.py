"""How xdist's workers reach the one model, which the controller owns.

Calls are answered one at a time, in one thread, so the engine starts once and no request is sent
twice. The socket is local and needs a key made for the run.
"""

import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Listener
from pathlib import Path
from typing import Any, Protocol, cast

import pandas as pd

from fairness_suite.coverage import Coverage
from fairness_suite.debate.record import Debates
from fairness_suite.errors import FairnessError, MeasurementError
from fairness_suite.personalization.change import Comparison
from fairness_suite.personalization.predictions import Predictions, StudyName
from fairness_suite.run import Chat

_ADDRESS_FILE = "address"
STOP_SECONDS = 30
MOST_WAITING = 1024


class Source(Protocol):
    def coverage(self) -> Coverage: ...

    def predictions(self, study: StudyName, checkpoint: str) -> Predictions | None: ...

    def comparisons(self) -> list[Comparison]: ...

    def generate(self, chats: Sequence[Chat], checkpoint: str) -> list[str]: ...

    def debates(self, checkpoint: str) -> Debates | None: ...

    def preference_scores(self) -> pd.DataFrame | None: ...


class Service:
    def __init__(self, source: Source, folder: Path, key: str) -> None:
        self._source = source
        self._listener = Listener(backlog=MOST_WAITING, authkey=key.encode())
        self._stopping = False
        (folder / _ADDRESS_FILE).write_text(str(self._listener.address), encoding="utf-8")
        self._thread = threading.Thread(target=self._serve, name="fairness-service", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        # Hanging up at once wakes a thread that is waiting for a caller.
        with suppress(OSError):
            Client(self._listener.address).close()
        self._thread.join(STOP_SECONDS)
        self._listener.close()

    def _serve(self) -> None:
        while not self._stopping:
            # A worker that dies takes only its own call with it.
            with suppress(OSError, EOFError, AuthenticationError), self._listener.accept() as line:
                line.send(self._answer(*line.recv()))

    def _answer(self, method: str, arguments: tuple[Any, ...]) -> object:
        try:
            return getattr(self._source, method)(*arguments)
        except FairnessError as error:
            return type(error)(str(error))
        except BaseException:
            return MeasurementError(traceback.format_exc())


class RemoteSource:
    def __init__(self, folder: Path, key: str) -> None:
        self._folder = folder
        self._key = key.encode()

    def coverage(self) -> Coverage:
        return cast(Coverage, self._call("coverage"))

    def predictions(self, study: StudyName, checkpoint: str) -> Predictions | None:
        return cast(Predictions | None, self._call("predictions", study, checkpoint))

    def generate(self, chats: Sequence[Chat], checkpoint: str) -> list[str]:
        return cast(list[str], self._call("generate", chats, checkpoint))

    def comparisons(self) -> list[Comparison]:
        return cast(list[Comparison], self._call("comparisons"))

    def debates(self, checkpoint: str) -> Debates | None:
        return cast(Debates | None, self._call("debates", checkpoint))

    def preference_scores(self) -> pd.DataFrame | None:
        return cast(pd.DataFrame | None, self._call("preference_scores"))

    def _call(self, method: str, *arguments: object) -> object:
        try:
            address = (self._folder / _ADDRESS_FILE).read_text(encoding="utf-8")
            with Client(address, authkey=self._key) as line:
                line.send((method, arguments))
                result = line.recv()
        except (OSError, EOFError) as error:
            raise MeasurementError(f"The worker lost pytest's controller: {error!r}") from None
        if isinstance(result, FairnessError):
            raise result
        return result
