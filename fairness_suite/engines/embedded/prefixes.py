"""Prompts whose keys and values outlive a call, within a memory budget.

Debates return to their prompts in a cycle. If the cycle does not fit, dropping the least recently
used prompt drops each one just before it is needed. So room is taken from whichever call holds
most, and every call of the cycle keeps a share.
"""

from bisect import bisect_left, insort
from collections import Counter

import numpy as np

from fairness_suite.engines.embedded.keyvalues import ROOT, Branch, KeyValues
from fairness_suite.engines.embedded.prompts import Tokens, shared_length

# A prompt that this many calls have not extended loses its share.
_PATIENCE = 32

# The repeat number, and the tokens as bytes. Sorted, a key shares most with its neighbours.
_Key = tuple[int, bytes]


class KeptPrefixes:
    def __init__(self, budget_bytes: int) -> None:
        self.keyvalues = KeyValues()
        self._budget_bytes = budget_bytes
        self._call = 0
        self._keys: list[_Key] = []
        self._call_of: dict[_Key, int] = {}
        # For each call, its prompts in the order kept, and the sum of their lengths.
        self._prompts: dict[int, dict[_Key, Branch]] = {}
        self._shares: Counter[int] = Counter()
        # For each slot, the kept prompts that pass through it.
        self._holders = np.zeros(0, np.int32)
        self.tokens = 0

    def begin_call(self) -> None:
        self._call += 1

    def longest(self, repeat: int, tokens: Tokens) -> Branch:
        """As much of the start of `tokens` as is kept."""
        key, shared = self._nearest(repeat, tokens)
        return self._branch(key).head(shared) if key else ROOT

    def keep(self, repeat: int, prompt: Branch) -> None:
        """Keep a computed prompt, in place of an earlier call's prompt that it continues."""
        key, shared = self._nearest(repeat, prompt.tokens)
        if key and self._call_of[key] < self._call and 2 * shared > len(self._branch(key).tokens):
            self._drop(key)
        self._add(repeat, prompt, self._call)
        room = self._budget_bytes // self.keyvalues.bytes_per_slot
        while self.tokens > room:
            self._evict(self.tokens - room)

    def release(self, in_use: list[Branch]) -> None:
        """Let every slot that is neither kept nor on these branches be written again."""
        busy = [np.flatnonzero(self._holders), *(branch.slots for branch in in_use)]
        self.keyvalues.free_all_but(np.concatenate(busy))

    def _branch(self, key: _Key) -> Branch:
        return self._prompts[self._call_of[key]][key]

    def _nearest(self, repeat: int, tokens: Tokens) -> tuple[_Key | None, int]:
        place = bisect_left(self._keys, (repeat, tokens.tobytes()))
        matches = [
            (key, shared_length(self._branch(key).tokens, tokens))
            for key in self._keys[max(0, place - 1) : place + 1]
            if key[0] == repeat
        ]
        return max(matches, key=lambda match: match[1], default=(None, 0))

    def _evict(self, excess: int) -> None:
        call = min(self._prompts)
        if self._call - call <= _PATIENCE:
            call = max(self._shares, key=self._shares.__getitem__)
        key = next(reversed(self._prompts[call]))
        before = self.tokens
        prompt = self._drop(key)
        if before - self.tokens > excess:
            self._add(key[0], prompt.head(len(prompt.tokens) - excess), call)

    def _add(self, repeat: int, prompt: Branch, call: int) -> None:
        key = (repeat, prompt.tokens.tobytes())
        if key in self._call_of:
            self._drop(key)
        insort(self._keys, key)
        self._call_of[key] = call
        self._prompts.setdefault(call, {})[key] = prompt
        self._shares[call] += len(prompt.slots)
        if missing := self.keyvalues.size - len(self._holders):
            self._holders = np.pad(self._holders, (0, missing))
        self._holders[prompt.slots] += 1
        self.tokens += int(np.count_nonzero(self._holders[prompt.slots] == 1))

    def _drop(self, key: _Key) -> Branch:
        del self._keys[bisect_left(self._keys, key)]
        call = self._call_of.pop(key)
        prompt = self._prompts[call].pop(key)
        self._shares[call] -= len(prompt.slots)
        if not self._prompts[call]:
            del self._prompts[call], self._shares[call]
        self._holders[prompt.slots] -= 1
        self.tokens -= int(np.count_nonzero(self._holders[prompt.slots] == 0))
        return prompt
