"""Managing the accounts that agents sign in with."""

import os
import time
from typing import Literal

import msgspec

from routines.adapters import accounts, secrets
from routines.adapters.harnesses import BUILT_IN, harness_for, unknown_agent
from routines.adapters.harnesses.base import Harness
from routines.engine.launch.credentials import candidate_for, sign_in_to
from routines.model.account import Account
from routines.model.errors import RoutinesError, did_you_mean
from routines.model.field_rules import check_name
from routines.model.sites import site_of_url
from routines.usecases.secrets import check_value
from routines.usecases.session import Session
from routines.usecases.views import optional_iso

KeyKind = Literal["api-key", "setup-token"]


class AccountView(msgspec.Struct, rename="camel"):
    name: str
    agent: str
    kind: str
    default: bool
    status: str  # ready, untried, signed_out, auth_failed or parked
    email: str | None = None
    folder: str | None = None
    base_url: str | None = None
    parked_until: str | None = None
    repair: str | None = None


def list_accounts(session: Session) -> list[AccountView]:
    """A CLI's own login is listed while it is signed in."""
    node = session.node
    registry = accounts.read(node.home)
    views = [
        _view(session, harness, account, registry.defaults.get(harness.name) == account.name)
        for harness in map(harness_for, BUILT_IN)
        for account in accounts.of_agent(registry, harness, node.run_environment)
    ]
    return [v for v in views if v.name != v.agent or v.status != "signed_out" or v.default]


def add_login(
    session: Session, name: str, agent: str, folder: str | None, *, replace: bool
) -> AccountView:
    """With no folder, it gets a new one to sign in to."""
    harness = _harness(agent)
    if harness.login is None:
        raise RoutinesError(f"A login of {agent} cannot be shared with a run.", "Use --api-key.")
    if folder is None:
        private = session.node.home.state / "logins" / check_name(name)
        private.mkdir(parents=True, exist_ok=True)
        folder = str(private)
    account = Account(name, harness.name, folder=os.path.abspath(os.path.expanduser(folder)))
    return _add(session, account, None, replace)


def add_key(
    session: Session,
    name: str,
    agent: str,
    key: str,
    *,
    kind: KeyKind,
    variable: str | None,
    base_url: str | None,
    replace: bool,
) -> AccountView:
    harness = _harness(agent)
    usual = (
        harness.token_variable if kind == "setup-token" else next(iter(harness.key_variables), None)
    )
    if usual is None:
        raise RoutinesError(f"{agent} takes no {kind.replace('-', ' ')}.", "Add a login instead.")
    if base_url and not (site_of_url(base_url) and harness.base_url_variable):
        raise RoutinesError(f"{agent} has no base URL to set.", "Leave out --base-url.")
    check_value(variable or usual, key)
    return _add(
        session,
        Account(name, harness.name, None, variable or usual, base_url),
        key.strip(),
        replace,
    )


def remove(session: Session, name: str) -> list[str]:
    """A login's folder is left as it is. Returns the routines that are pinned to the account."""
    home = session.node.home
    if name in BUILT_IN:
        raise RoutinesError(f"'{name}' is that CLI's own login.", "Sign out with the CLI itself.")
    with accounts.changing(home) as registry:
        account = _find(registry.accounts, name)
        registry.accounts.remove(account)
        registry.defaults = {
            agent: each for agent, each in registry.defaults.items() if each != name
        }
        _store_key(session, name, None)
    return [routine.name for routine in session.routines() if routine.definition.account == name]


def set_default(session: Session, name: str, *, clear: bool) -> str:
    """Returns the agent whose default it is."""
    with accounts.changing(session.node.home) as registry:
        own = [Account(agent, agent) for agent in BUILT_IN if harness_for(agent).login]
        account = _find(own + registry.accounts, name)
        registry.defaults[account.agent] = name
        if clear:
            del registry.defaults[account.agent]
    return account.agent


def _add(session: Session, account: Account, key: str | None, replace: bool) -> AccountView:
    name = check_name(account.name)
    if name in BUILT_IN:
        raise RoutinesError(f"'{name}' names that CLI's own login.", "Choose another name.")
    with accounts.changing(session.node.home) as registry:
        others = [each for each in registry.accounts if each.name != name]
        if others != registry.accounts and not replace:
            fix = "Add it again with --replace."
            raise RoutinesError(f"An account named '{name}' already exists.", fix, code="exists")
        _store_key(session, name, key)
        registry.accounts = [*others, account]
    is_default = registry.defaults.get(account.agent) == name
    return _view(session, harness_for(account.agent), account, is_default)


def _store_key(session: Session, name: str, key: str | None) -> None:
    home = session.node.home
    if key or name in secrets.read(home).get(accounts.KEYS_BUNDLE, {}):
        with secrets.changing(home) as bundles:
            others = {k: v for k, v in bundles.get(accounts.KEYS_BUNDLE, {}).items() if k != name}
            bundles[accounts.KEYS_BUNDLE] = others | ({name: key} if key else {})


def _find(known: list[Account], name: str) -> Account:
    for account in known:
        if account.name == name:
            return account
    fix = did_you_mean(name, (each.name for each in known)) or "routines accounts list"
    raise RoutinesError(f"There is no account '{name}'.", fix, code="not_found")


def _harness(agent: str) -> Harness:
    if agent.lower() not in BUILT_IN:
        raise unknown_agent(agent, BUILT_IN)
    return harness_for(agent.lower())


def _view(session: Session, harness: Harness, account: Account, is_default: bool) -> AccountView:
    is_token = account.variable == harness.token_variable
    kind = "login" if account.folder else "setup-token" if is_token else "api-key"
    view = AccountView(account.name, account.agent, kind, is_default, "signed_out")
    view.folder, view.base_url = account.folder, account.base_url
    now = time.time()
    if candidate := candidate_for(session.node, session.caller.tenant, harness, account):
        view.email = candidate.email
        view.status = {"ok": "ready", "failed": "auth_failed"}.get(
            candidate.verdict(now) or "", "untried"
        )
        if candidate.state.parked_until > now:
            view.status, view.parked_until = "parked", optional_iso(candidate.state.parked_until)
    if view.status in ("signed_out", "auth_failed"):
        view.repair = sign_in_to(harness, account)
    return view
