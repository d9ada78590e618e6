"""The Linux sandbox."""

import os
import subprocess
import sys
from pathlib import Path

from routines.adapters.sandbox import Policy
from routines.model.errors import Problem

_SYSTEM_FOLDERS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"),
    *("/etc", "/opt", "/nix/store"),
)
_SECRETS_OF_ROOT = ("shadow*", "gshadow*", "ssh/ssh_host_*_key", "ssl/private")
_OPT_OUT = "To run with no sandbox instead, set 'sandbox: false'."

_working: set[Path] = set()


def obstacle(program: Path | None) -> Problem | None:
    """Why no sandbox can be made here. Only success is remembered, so a repair takes effect."""
    if sys.platform != "linux":
        return Problem("sandbox_unavailable", "This version has a sandbox on Linux only.", _OPT_OUT)
    if program is None:
        return Problem(
            "sandbox_unavailable",
            f"bubblewrap is not on the scheduler's PATH. {_OPT_OUT}",
            "sudo apt-get install bubblewrap  # or: sudo dnf install bubblewrap",
        )
    if program in _working:
        return None
    trial = [str(program), *_isolation(), *_system_mounts(), "--", "/bin/sh", "-c", ":"]
    result = subprocess.run(trial, capture_output=True, text=True, errors="replace", env={})
    if result.returncode == 0:
        _working.add(program)
        return None
    switch = "user.max_user_namespaces=15000"
    if Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").exists():
        switch = "kernel.apparmor_restrict_unprivileged_userns=0"
    return Problem(
        "sandbox_unavailable",
        f"bubblewrap cannot make a sandbox ({result.stderr.strip()}). {_OPT_OUT}",
        f"sudo sysctl -w {switch}",
    )


def wrap(program: Path, policy: Policy, argv: list[str]) -> list[str]:
    # With neither --new-session nor --die-with-parent: the keeper gives the run a session that
    # has no terminal, and must be able to send TERM to what is inside before anything is killed.
    mounts = [word for _, mount in _mounts(policy) for word in mount]
    inside = ["--chdir", str(policy.cwd.resolve()), "--setenv", "TMPDIR", "/tmp", "--", *argv]
    return [str(program), *_isolation(), *_system_mounts(), *mounts, *inside]


def _isolation() -> list[str]:
    flags = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"]
    # As uid 0 a run would keep its capabilities, and could undo the read-only mounts.
    return [*flags, "--uid", "1000", "--gid", "1000"] if os.geteuid() == 0 else flags


def _system_mounts() -> list[str]:
    mounts = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"]
    for folder in _SYSTEM_FOLDERS:
        if os.path.islink(folder):
            mounts += ["--symlink", os.readlink(folder), folder]
        else:
            mounts += ["--ro-bind-try", folder, folder]
    resolver = os.path.realpath("/etc/resolv.conf")  # Often a link into /run.
    return [*mounts, "--ro-bind-try", resolver, resolver]


def _mounts(policy: Policy) -> list[tuple[Path, list[str]]]:
    """In the order to apply them: a deeper path, or a later rule, covers the one before."""
    user_home = Path.home()
    mounts = [_empty(path) for path in {user_home, user_home.resolve()} - {Path("/")}]
    mounts += [_bind(path, "--ro-bind") for path in policy.install if not _in_system(path)]
    hidden = list(policy.hidden)
    if os.geteuid() == 0:
        hidden += [path for pattern in _SECRETS_OF_ROOT for path in Path("/etc").glob(pattern)]
    for folder in policy.folders:
        # Under the name that the routine uses too, if that leads through a symlink.
        for name in {folder, folder.resolve()}:
            mounts.append(_bind(name, "--bind" if policy.writable else "--ro-bind"))
            mounts += _guards(name, policy.protected) if policy.writable else []
            mounts += [
                _empty(name / path.relative_to(folder.resolve()))
                for path in hidden
                if path.is_relative_to(folder.resolve())
            ]
    mounts += [_empty(path) for path in hidden if _in_system(path)]
    return sorted(mounts, key=lambda mount: len(mount[0].parts))


def _guards(folder: Path, protected: list[str]) -> list[tuple[Path, list[str]]]:
    """Files that would run outside the sandbox later stay as they are."""
    guards = []
    for relative in protected:
        path = folder / relative
        # Never through a symlink: an earlier run could have aimed it at a secret.
        if path.exists() and path.resolve() == folder.resolve() / relative:
            if path.parent != folder:
                guards.append(_bind(path.parent, "--bind"))  # A mount point cannot be renamed.
            guards.append(_bind(path, "--ro-bind"))
    return guards


def _in_system(path: Path) -> bool:
    outside_home = Path.home() == Path("/") or not path.is_relative_to(Path.home())
    return outside_home and any(path.is_relative_to(folder) for folder in _SYSTEM_FOLDERS)


def _bind(path: Path, flag: str) -> tuple[Path, list[str]]:
    return path, [flag, str(path.resolve()), str(path)]


def _empty(path: Path) -> tuple[Path, list[str]]:
    return path, ["--ro-bind", os.devnull, str(path)] if path.is_file() else ["--tmpfs", str(path)]
