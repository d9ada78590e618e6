"""Accounts, what is known of their credentials, and which one a run gets."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from routines.model.definition import Strategy
from routines.model.units import DAY, HOUR, MINUTE

Verdict = Literal["ok", "failed", "unknown"]

# After this a verdict is stale. A stale failure blocks nothing, so none can wedge a routine.
FRESH_FOR: dict[Verdict, int] = {"ok": DAY, "failed": HOUR, "unknown": 5 * MINUTE}
REFRESHES_EARLY_BY = 5 * MINUTE


class Account(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A login in a CLI's own folder, or a key that Routines stores."""

    name: str
    agent: str
    folder: str | None = None
    variable: str | None = None  # The one that carries its key to the agent.
    base_url: str | None = None


class CredentialState(msgspec.Struct):
    id: str
    verdict: Verdict | None = None
    detail: str | None = None
    checked_at: float = 0
    parked_until: float = 0
    probed_until: float = 0  # A readiness check is using it.
    last_used_at: float = 0


class Candidate(msgspec.Struct, kw_only=True):
    """One way for a run to sign in."""

    account: str | None  # None for a key in the routine's own `env` or `secrets`, or for nothing.
    state: CredentialState
    env: dict[str, str] = {}
    folder: str | None = None
    email: str | None = None
    changed_at: float = 0  # A login made since a verdict is not bound by it.
    expires_at: float | None = None
    running: int = 0

    def verdict(self, now: float) -> Verdict | None:
        state = self.state
        age = now - state.checked_at
        fresh = state.verdict and 0 <= age < FRESH_FOR[state.verdict]
        return state.verdict if fresh and self.changed_at <= state.checked_at else None

    def must_take_turns(self, now: float, timeout: float) -> bool:
        """A refresh token is single-use, so two runs that both refresh revoke each other."""
        in_use = self.running > 0 or self.state.probed_until > now
        may_refresh = self.expires_at is not None and (
            self.expires_at < now + timeout + REFRESHES_EARLY_BY
        )
        return in_use and may_refresh


def in_order_of_choice(
    candidates: Sequence[Candidate], strategy: Strategy | None, default: str | None
) -> list[Candidate]:
    """A run takes the first that is free. Pinned, there is one, so it never moves on."""
    ranked = sorted(candidates, key=lambda each: (each.account != default, each.folder is None))
    if strategy == "pinned":
        return ranked[:1]
    if strategy == "available":
        return ranked
    if strategy is None:
        # Nobody is moved from a subscription to a metered key without asking.
        ranked = [each for each in ranked if each.folder] or ranked
    return sorted(ranked, key=lambda each: (each.running, each.state.last_used_at))
